"""``anypca compare``."""

import re
import shlex
from pathlib import Path
from typing import Annotated

import typer

from anypca._cli import options
from anypca._cli.outputs import Outputs
from anypca._cli.terminal import collecting_warnings, note, say
from anypca._cli.written import COMPARISON_FILES
from anypca._io.options import ReadOptions


def _checked_ranks(given: str | None) -> str | None:
    if given is None or "," not in given:
        return options.checked_rank(given)
    if "auto" in (ranks := [options.checked_rank(rank.strip()) for rank in given.split(",")]):
        raise typer.BadParameter("auto cannot be one of several.")
    return ",".join(map(str, ranks))


@options.grouped("backed", "passage_words")
def compare(
    data: options.DataPath,
    *,
    output: options.Folder,
    components: Annotated[
        str | None,
        options.rank(
            "How many components: one number, several, or as many as the data support. "
            "[default: 10, or fewer for a small table]",
            "N,N|auto",
            _checked_ranks,
        ),
    ] = None,
    methods: Annotated[
        str | None,
        typer.Option(
            metavar="A,B,C|all",
            help="From 'anypca methods', or tfidf-svd, correspondence, log-pca or scaled-pca. "
            "A family or name=value may follow each colon. [default: those that suit the data]",
        ),
    ] = None,
    family: options.FamilyName = "auto",
    max_time: Annotated[
        float, typer.Option(metavar="SECONDS", min=0.001, help="The budget for each method.")
    ] = 120,
    word_counts: Annotated[
        bool, typer.Option("--word-counts", help="DATA is a matrix that counts words.")
    ] = False,
    checkpoint: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Keep the finished methods here, and resume from it."),
    ] = None,
    seed: options.Seed = 0,
    reading: ReadOptions,
    words: options.Words,
) -> None:
    """Run several methods, rank them by how well they predict held-out data, and write a report."""
    from anypca._base.typed_settings import as_settings, build_estimator
    from anypca._cli.results import trim
    from anypca._cli.settings import given_rank, rank_bound, text_rules
    from anypca._interface.data import Input
    from anypca._interface.model import Model, best_for_command
    from anypca._io.dataset import locating_errors
    from anypca._io.labels import typed_labels
    from anypca._notice import recorded
    from anypca._report.comparison.page import render_comparison
    from anypca._selection.compare import compare as compare_methods

    outputs = Outputs(output, [data, checkpoint, *options.files(reading, words)])
    outputs.check(COMPARISON_FILES)
    outputs.make_room_for(checkpoint)
    main_fit = build_estimator("exponential", {"family": family, "random_state": seed}, [])
    # A comma within brackets belongs to a setting, as in n_nonzero=[3,4].
    names = re.split(r",(?![^[({]*[])}])", methods or "")
    asked = None if methods is None else [name for name in names if name.strip()]
    rules, dataset = text_rules(words, reading.encoding), Input.read(data, reading)
    X, notes = dataset.for_model(rules), dataset.notes
    note(*notes)
    ranks = sorted({given_rank(rank, dataset) for rank in (components or "auto").split(",")})
    labels = None if dataset.labels is None else typed_labels(dataset.labels)
    with collecting_warnings() as warnings, locating_errors(dataset.places):
        if components == "auto":
            main_fit.set_params(n_components=rank_bound(dataset))
            with recorded():  # that any other components are zero
                ranks = [trim(Model(main_fit.fit(X)), notes)]
            note(notes[-1])
        result = compare_methods(
            X,
            asked,
            n_components=ranks,
            labels=labels,
            family=main_fit.family,
            max_time=max_time,
            random_state=seed,
            word_counts=word_counts,
            checkpoint=checkpoint,
            verbose=True,
        )

    command = None
    if (best := best_for_command(result)) is not None:
        chosen = ["-k", str(best.estimator.n_components), "--method", Model(best.estimator).name]
        chosen += as_settings(best.estimator) + ["--seed", str(seed)] * (seed != 0)
        flags = [*options.as_flags(reading), *options.as_flags(words)]
        command = shlex.join(
            ["anypca", "fit", _argument(data), *chosen, *flags, "-o", str(output / "fit")]
        )
    title = data.resolve().name
    files = {
        "comparison.csv": result.table.to_csv(index=False, float_format="%.6g"),
        "agreement.csv": result.agreement.to_csv(index_label="method", float_format="%.6g"),
        "report.html": render_comparison(
            result, dataset, title=title, ranks=ranks, command=command, warnings=warnings
        ),
    }
    outputs.write(files)
    say(*repr(result).splitlines(), *(["", command] if command else []))
    note(f"Wrote {', '.join(files)} to {output}. Open {output / 'report.html'}")
    if result.table["error"].notna().all():
        raise ValueError("No method ran. The table gives the reasons.")


def _argument(path: Path) -> str:
    return f"./{path}" if str(path).startswith("-") else str(path)
