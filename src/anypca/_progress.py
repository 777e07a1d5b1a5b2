"""The progress bars of ``verbose=True``."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

_LEAST_TRACKED = 2_000
_BETWEEN_LINES = 20_000


def tracked(texts: Sequence[str], title: str, shown: bool, cost: int = 1) -> Iterator[str]:
    """Goes through the texts with a bar in a terminal, and with a line now and then in a log.

    ``cost`` is the time that a text takes, over that of counting its words.
    """
    if not shown or len(texts) * cost < _LEAST_TRACKED:
        yield from texts
    elif sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import track

        yield from track(texts, title, console=Console(stderr=True))
    else:
        for done, text in enumerate(texts, start=1):
            yield text
            if done * cost % _BETWEEN_LINES == 0:
                print(f"{title}: {done:,} of {len(texts):,}", file=sys.stderr)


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
