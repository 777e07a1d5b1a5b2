"""Telling what anypca wrote from a user's file of the same name.

It goes by the content, which travels with a file. A list of checksums would not, and would leave
a hidden file in every folder that a command writes to.
"""

import os
import re
from contextlib import suppress
from pathlib import Path

MODEL_FILE, ANNDATA_FILE = "model.anypca", "results.h5ad"
FIT_FILES = MODEL_FILE, "scores.csv", "loadings.csv", "diagnostics.csv", "report.html"
ENCODED_FILE = "encoded_passages.npz"
THEME_FILES = *FIT_FILES, "themes.csv", "passages.csv"
COMPARISON_FILES = "comparison.csv", "agreement.csv", "report.html"
FACTOR_FILES = (
    "standardized_loadings.csv",
    "factor_correlations.csv",
    "standard_errors.csv",
    "thresholds.csv",
)
METHOD_FILES = {
    "bayesian-exponential": ("lower.csv", "upper.csv"),
    "bayesian-mixture": ("clusters.csv",),
    "semiparametric": ("clusters.csv",),
    "exponential-cca": ("second_scores.csv", "second_loadings.csv"),
}

_OF_ROWS = (
    r'row,(([^\n"]|"[^"]*")*((component|theme|prediction)_\d+|main_name,unusual)'
    r"|prediction|cluster)\n"
)
_OF_FEATURES = r"feature(,(component|theme|threshold)_\d+)+(,communality)?\n"
_BEGINNINGS = {
    MODEL_FILE: "PK",
    "report.html": r"<!DOCTYPE html>(?s:.*)<title>anypca: ",
    "comparison.csv": "method,held_out_gain,",
    "agreement.csv": r"method\b",
    "themes.csv": r"theme,name,words,size(,coherence,stability,merge_with)?\n",
    "passages.csv": r"theme,name,row,title,share(,passage)?\n",
    "diagnostics.csv": r"row,misfit,distance,unusual,feature\n",
    "contributions.csv": r"feature(,contribution_\d+)+(,quality_\d+)+\n",
    "effects.csv": r"theme,name,term,estimate,low,high,against\n",
    ENCODED_FILE: "PK(?s:.{28})passage_digests",
    "groups.csv": r"by,group,documents,theme,share,lower,upper(,name)?\n",
    **dict.fromkeys(["loadings.csv", *FACTOR_FILES], _OF_FEATURES),
    **dict.fromkeys(["scores.csv", "standard_errors.csv"], _OF_ROWS),
}
_OF_METHODS = {name for names in METHOD_FILES.values() for name in names}
RUN_FILES = {*_BEGINNINGS, *_OF_METHODS, ANNDATA_FILE}


def written_files(folder: Path) -> set[str]:
    """Returns the names of the files in a folder that have the form which a run gives them."""
    names = {name for name, start in _BEGINNINGS.items() if _begins(folder / name, start)}
    if "comparison.csv" not in names:
        names.discard("agreement.csv")
    # A model alone may be a stream's checkpoint, and tables alone have nothing to make them again.
    if not names >= {MODEL_FILE, "loadings.csv"}:
        return names.intersection(COMPARISON_FILES)
    if (folder / ANNDATA_FILE).is_file():
        with suppress(ImportError, OSError):
            import h5py

            with h5py.File(folder / ANNDATA_FILE) as stored:
                names |= {ANNDATA_FILE} if "uns/pca/params/estimator" in stored else set()
    # A user's own clusters may look just like ours, so the model has to vouch for them.
    if alike := {name for name in _OF_METHODS if _begins(folder / name, "(row|feature),")}:
        from anypca._storage.model_file import read_model

        with suppress(OSError, ValueError):
            names |= alike.intersection(METHOD_FILES.get(read_model(folder / MODEL_FILE)[0], ()))
    return names


def earlier_run(folder: Path) -> set[str]:
    """Returns the files of a folder's run. A stream's checkpoint or new rows' scores are none."""
    names = written_files(folder)
    return names if "loadings.csv" in names else names & set(COMPARISON_FILES)


def model_file_in(path: Path) -> Path:
    """Returns the path itself, or the model's in this folder."""
    if not path.is_dir():
        return path
    if not (path / MODEL_FILE).exists():
        moved = ", ".join(str(found.parent) for found in sorted(path.glob(f"*/{MODEL_FILE}")))
        raise ValueError(f"{path} holds no {MODEL_FILE}." + f" Try {moved}." * bool(moved))
    return path / MODEL_FILE


def holds_revision(folder: Path) -> bool:
    """Returns whether a folder's themes were revised, which no new fit would give back."""
    from anypca._storage.model_file import read_model

    with suppress(OSError, ValueError):
        if "themes.csv" in earlier_run(folder):
            return bool(read_model(folder / MODEL_FILE)[1]["fitted"].get("revisions"))
    return False


def holds_scores(path: Path) -> bool:
    """Returns whether a file begins like the scores or predictions of ``anypca transform``."""
    return _begins(path, _OF_ROWS)


def _begins(path: Path, pattern: str) -> bool:
    if not (os.access(path, os.R_OK) and path.is_file()):
        return False
    with path.open(encoding="latin-1") as stream:
        return re.match(pattern, stream.read(1 << 16)) is not None
