"""Telling that a table has a row for each feature, and turning it."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from anypca._data.source import unique_names
from anypca._io.column_names import find_column, is_called_id, required_column
from anypca._io.dataset import Places
from anypca._io.grid import WORD, Grid
from anypca._io.options import ReadOptions
from anypca._notice import some

_POSITIONS = ["Chr", "Start", "End", "Strand", "Length"]  # as featureCounts writes them
_ANNOTATION = re.compile(
    r"(?i)(gene.?|eff(ective)?.?)?length|entrez.*|.*tax.?id|confidence|totals?"
)
# Without a chromosome beside them, the others could be samples' names.
_CHROMOSOME, _BESIDE_IT = re.compile(r"(?i)chr(om(osome)?)?"), {"start", "end", "strand", "gc"}
_RESULT = re.compile(r"(?i)tpm|fpkm|est_counts|numreads|basemean|log2?f.*|p.?(val(ue)?|adj)|fdr")
_OF_A_TOOL = re.compile(r"(?i)#\s?(otu|feature|asv).?id|ID_REF|#?clade_name")
_FEATURE_HEADING = re.compile(
    r"(?i)(ensembl.?)?(gene|otu|asv|probe(set)?|transcript)s?[ _.]?(id|name|symbol)?"
    r"|feature.?id|entrez.?(id)?|(pg\.)?protein.?(id|group)s?"
)
_PROTEINS = re.compile(r"(?i).*protein.*|accession")
_ACCESSION = re.compile(r"\b([A-Z]\d[A-Z\d]{3}\d|[NX]P_\d|ENS[A-Z]*P\d|AT\dG\d|IPI\d)")
_KIND = re.compile(r"(?:lfq |unique )?(?:intensity|abundance|quantity)(?:s \S+| ratio| corrected)?")
_DOUBTFUL_HEADING = re.compile(r"(?i)taxon|taxa|protein|target_id")
_FEATURE_NAME = re.compile(
    r"ENS[A-Z]{0,4}[GT]\d{6,}.*|FBgn\d+|AT\dG\d{5}|(?i:z?otu|asv).?\d+|\d+(_[a-z])?_at"
)
_HOUSEKEEPING_GENES = {"actb", "gapdh", "b2m", "rplp0", "eef1a1", "tp53", "a1bg", "a2m", "xkr4"}
# HTSeq's and STAR's counts of the reads that belong to no gene.
_SUMMARY_ROW = re.compile(
    r"__(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)"
    r"|no_feature|too_low_aQual|not_aligned|alignment_not_unique"
    r"|N_(unmapped|multimapping|noFeature|ambiguous)"
)
_SAMPLED_ROWS = 1000


def has_features_in_rows(grid: Grid, options: ReadOptions, notes: list[str]) -> bool:
    if options.transpose is not None or options.wants_text:
        return bool(options.transpose)
    if options.fitted is not None:
        wanted = options.model_columns
        is_upright = bool(wanted) and wanted <= set(map(str.casefold, grid.names))
        if wanted and not is_upright and not options.fitted.transposed:
            return wanted <= set(map(str.casefold, grid.cells(grid.names[0])))
        return options.fitted.transposed and not is_upright
    first, has_positions = grid.names[0], grid.names[1:6] == _POSITIONS
    is_sure = bool(has_positions or _OF_A_TOOL.fullmatch(first) or _intensities(grid, grid.names))
    is_named = len(grid.names) > 2 and (is_sure or _names_features(grid))
    if not is_named and not _DOUBTFUL_HEADING.fullmatch(first):
        return False
    # An option that names a column takes the rows for the observations.
    named = filter(None, (options.label, options.text, *options.keep, *options.use))
    is_overridden = options.id is not None or any(find_column(grid.names, name) for name in named)
    if is_named and not is_overridden and (is_sure or _are_samples(grid)):
        notes.append("The file has a row for each feature (--no-transpose or --id overrides this).")
        return True
    notes.append(
        "Warning: the rows are named like genes or taxa, and are taken as the observations. "
        "If the columns are the samples, pass --transpose."
    )
    return False


def _names_features(grid: Grid) -> bool:
    first = grid.names[0]
    if first not in grid.wordy and not _FEATURE_HEADING.fullmatch(first):
        return False
    names = grid.column(first, _SAMPLED_ROWS).distinct
    if 10 * len(names) < 9 * min(len(grid), _SAMPLED_ROWS):
        return False
    if _FEATURE_HEADING.fullmatch(first):
        return first in grid.wordy or "id" in first.casefold()
    if 2 * sum(bool(_FEATURE_NAME.fullmatch(name)) for name in names) > len(names):
        return True
    names = grid.cells(first) if len(grid) < 200_000 else []
    known = _HOUSEKEEPING_GENES.intersection(map(str.lower, names))
    return len(known) > 1 or any(map(_SUMMARY_ROW.fullmatch, names[:4] + names[-5:]))


def _intensities(grid: Grid, names: list[str]) -> list[str]:
    """A table of proteins has several quantities for each sample. LFQ is the one to compare."""
    is_of_proteins = grid.names[0] in grid.wordy and bool(_PROTEINS.fullmatch(grid.names[0]))
    if is_of_proteins and not any(
        _KIND.match(name.lower().removeprefix("reporter ")) for name in names
    ):
        # A seed bank's accessions may have a "colour intensity" too.
        is_of_proteins = any(map(_ACCESSION.search, grid.column(grid.names[0], 20).distinct[:20]))
    kinds = {name: "".join(_KIND.findall(name.lower())) for name in names if is_of_proteins}
    usual = [own for own, n in Counter(kinds.values()).items() if "lfq" in own or (own and n > 2)]
    best = max(usual, key=lambda own: ("lfq" in own, "corrected" in own, -len(own)), default=None)
    return [name for name, kind in kinds.items() if kind == best != name.lower()]


@np.errstate(all="ignore")  # a constant column has no correlation
def _are_samples(grid: Grid) -> bool:
    """Samples hold one quantity: they are of one size, or rise and fall together, or are sparse."""
    names = _samples(grid, grid.names[1:])
    if len(names) < 2 or 2 * len(names) < len(grid.names) - len(_POSITIONS):
        return False
    if len(grid) < 3 or any(map(_RESULT.fullmatch, names)):
        return False
    places = [grid.places[name] for name in names[:200]]
    values = np.arcsinh(np.nan_to_num(grid.numbers[:_SAMPLED_ROWS, places], posinf=0, neginf=0))
    sizes = np.abs(values).mean(axis=0)
    correlations = np.corrcoef(values.T)[np.triu_indices(len(places), 1)]
    # Enough columns of amounts that rise and fall together are samples, whatever their depths.
    likeness, are_amounts = np.median(np.nan_to_num(correlations)), values.min() >= 0
    is_sparse = are_amounts and np.median(np.mean(values == 0, axis=0)) > 0.3
    are_alike = likeness > 0.4 and are_amounts and len(names) > 3
    return bool(is_sparse or are_alike or max(sizes) <= (3 if likeness > 0.6 else 1.5) * min(sizes))


def _samples(grid: Grid, names: list[str]) -> list[str]:
    """Without what describes the features, such as a gene's symbol and length."""
    if intensities := _intensities(grid, names):
        return intensities
    has_number = ~np.isnan(np.fmax.reduce(grid.numbers))
    # A sample whose numbers are all missing still has a word in each of these.
    numeric = np.flatnonzero(has_number)[-200:]
    n_label_rows = (grid.kinds[:_SAMPLED_ROWS, numeric] == WORD).any(axis=1).sum()

    def is_wordy(name: str) -> bool:
        place = grid.places[name]
        if name not in grid.wordy or (
            has_number[place] and np.mean(grid.kinds[:, place] == WORD) < 0.9
        ):
            return False
        column = grid.column(name, _SAMPLED_ROWS)
        return not column.is_mostly_numbers and sum(column.present.values()) > min(
            n_label_rows, len(column) - 1
        )

    wordy = set(filter(is_wordy, names))
    n_numeric = len(names) - len(wordy)
    described = wordy if n_numeric > min(len(wordy), 1) and 2 * n_numeric >= len(wordy) else set()
    described |= set(filter(_ANNOTATION.fullmatch, names))
    if chromosomes := set(filter(_CHROMOSOME.fullmatch, names)):
        described |= chromosomes | {name for name in names if name.casefold() in _BESIDE_IT}
    return [name for name in names if name not in described]


def turned(grid: Grid, options: ReadOptions, notes: list[str]) -> tuple[Grid, ReadOptions, Places]:
    """``id`` names the file's column of feature names, and ``ignore`` its columns or its rows."""
    columns = grid.names
    naming = required_column(columns, options.id)
    if naming is None and options.fitted and options.fitted.id is not None:
        naming = find_column(columns, options.fitted.id)
    if naming is None and (
        grid.index is not None
        or is_called_id(columns[0], is_first=True)
        or _OF_A_TOOL.fullmatch(columns[0])
        or not grid.column(columns[0], _SAMPLED_ROWS).is_mostly_numbers
    ):
        naming = columns[0]
    named = "No column names the features" if naming is None else f"{naming!r} names the features"
    notes.append(f"{'The first column names the features' if naming == '' else named} (see --id).")
    ignored = {name: find_column(columns, name) for name in options.ignore}
    used = {name: find_column(columns, name) for name in options.use}
    rest = [name for name in columns if name != naming and name not in ignored.values()]
    chosen = {*_samples(grid, rest), *used.values()}
    if described := [name for name in rest if name not in chosen]:
        notes.append(f"Left out {some(described, 8)}: they describe the features (see --use).")
    if not (samples := [name for name in rest if name in chosen]):
        raise ValueError("it has no column of data beside the features' names.")
    given = [""] * len(grid) if naming is None else grid.cells(naming)
    summaries = [name for name in given if _SUMMARY_ROW.fullmatch(name) and name not in used]
    summaries = [name for name in summaries if name.casefold() not in options.model_columns]
    if summaries:
        notes.append(f"Left out {some(summaries)}: they count reads of no gene (see --use).")
    rows = np.flatnonzero([name not in summaries for name in given])
    if not len(rows):
        raise ValueError("it has no rows of data.")
    features = unique_names(given[row] or f"feature_{row + 1}" for row in rows.tolist())
    notes.append(f"The file's {len(samples):,} columns are the observations.")

    lines = dict(zip(features, grid.lines[rows].tolist(), strict=True))
    of_rows = [
        tuple(name for name, column in found.items() if column is None) for found in (ignored, used)
    ]
    options = replace(options, id=None, ignore=of_rows[0], use=of_rows[1])
    upright = grid.take(rows, samples).turned(features)
    return upright, options, Places(samples, grid.dialect.unit, lines)
