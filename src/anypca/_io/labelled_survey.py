"""SPSS and Stata files, with their labelled values and their codes for gaps."""

from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd

from anypca._data.answers import in_order, is_no_answer
from anypca._data.source import unique_names
from anypca._io.column_names import listed_columns
from anypca._io.dataset import Dataset
from anypca._io.limits import check_table_size
from anypca._io.matrix import blaming_the_file
from anypca._io.number_reader import MissingCodes
from anypca._io.options import ReadOptions
from anypca._io.typed_table import frame_dataset
from anypca._notice import some

_LEAST_ITEMS_ON_A_SCALE = 3


def read_spss_or_stata(path: Path, options: ReadOptions) -> Dataset:
    import pyreadstat

    is_stata = path.suffix.lower() == ".dta"
    read: Any = pyreadstat.read_dta if is_stata else pyreadstat.read_sav
    encoding = None if options.encoding == "utf-8" else options.encoding  # the file names its own
    # Not every version of the library exports its errors' classes.
    with blaming_the_file("a Stata file" if is_stata else "an SPSS file", Exception):
        about = read(path, metadataonly=True, encoding=encoding)[1]
        check_table_size((about.number_rows or 0) * about.number_columns)
        frame, about = read(path, encoding=encoding)
    fitted, names = options.fitted, frame.columns.tolist()
    given = (*(fitted.missing if fitted else ()), *options.missing)
    codes = MissingCodes(given, names, strict=False)
    as_codes = set(listed_columns(names, options.use)) | (
        {name for name in fitted.columns if name not in fitted.levels} if fitted else set()
    )
    labelled = {name: own for name, own in about.variable_value_labels.items() if name in frame}
    scales = Counter(tuple(own.items()) for own in labelled.values())
    notes, shown, unanswered, apart = [], [], [], dict[float, Any]()
    for name, labels in labelled.items():
        gaps = [code for code, label in labels.items() if codes.has(name, label)]
        column = frame[name].mask(frame[name].isin([*gaps, *codes.numbers(name)]))
        is_whole = set(column.dropna().unique()) <= labels.keys()
        if name not in as_codes and (is_whole or (fitted and name in fitted.levels)):
            is_ordered = about.variable_measure.get(name) == "ordinal" or (
                scales[tuple(labels.items())] >= _LEAST_ITEMS_ON_A_SCALE and len(labels) > 2
            )
            frame[name] = _as_labels(column, labels, is_ordered)
            shown.append(name)
            last = sorted(column.dropna().unique())[-3:]
            if (
                is_ordered
                and column.dtype.kind == "f"
                and len(last) == 3
                and not is_no_answer(labels.get(last[2], ""))
            ):
                apart |= (
                    {last[2]: labels.get(last[2])}
                    if last[2] - last[1] > 2 * (last[1] - last[0])
                    else {}
                )
        elif column.dtype.kind == "f":  # such as a scale with only its ends labelled
            gaps = [code for code, label in labels.items() if is_no_answer(label)]
            unanswered += [name] * bool(column.isin(gaps).any())
            frame[name] = column.mask(column.isin(gaps))
    if shown:
        notes.append(
            f"In {some(shown)}, the codes are read as their labels (--use keeps the codes)."
        )
    for code, label in apart.items():
        notes.append(
            f"Warning: {label!r} is the highest step of a scale, though its code lies apart. "
            f"If it stands for no answer, pass --missing {code:g}."
        )
    if unanswered:
        notes.append(f"In {some(unanswered)}, a code that is labelled as no answer is a gap.")
    return frame_dataset(frame, options, notes)


def _as_labels(column: "pd.Series[Any]", labels: dict[Any, str], is_ordered: bool) -> Any:
    """In the order of their codes, unless the words have one of their own."""
    codes = sorted(column.dropna().unique())
    words = unique_names(labels.get(code) or code for code in codes)
    coded = pd.Categorical(column, codes, ordered=is_ordered and not in_order(words))
    return coded.rename_categories(dict(zip(codes, words, strict=True)))
