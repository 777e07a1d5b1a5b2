"""The progress bar of ``verbose=True``."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(title: str, shown: bool) -> Iterator[Callable[[int, float], None] | None]:
    """Yields what to call after each iteration. The bar pulses, as the end is not known ahead."""
    if not shown:
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (
        TextColumn(title),
        BarColumn(20),
        TextColumn("{task.description}"),
        TimeElapsedColumn(),
    )
    with Progress(
        *columns, console=Console(stderr=True), refresh_per_second=4, redirect_stdout=False
    ) as bar:
        task = bar.add_task("starting", total=None)

        def report(iteration: int, objective: float) -> None:
            bar.update(task, description=f"iteration {iteration}, objective {objective:,.8g}")

        yield report
        bar.update(task, total=1, completed=1)
