"""Text with one document on each line, and telling it from a table."""

from collections.abc import Iterable
from itertools import islice

from anypca._data.text.words import rough_word_count
from anypca._io.cell_values import is_number_or_missing
from anypca._io.column_names import TEXT_NAMES
from anypca._io.dataset import Dataset, numbered
from anypca._io.layout.separator import SAMPLED_ROWS, first_rows, guess_separator
from anypca._io.options import ReadOptions


def prose_dataset(lines: Iterable[str], override: str) -> Dataset:
    """Return the lines as documents. ``override`` names the option that reads them otherwise."""
    texts = list(filter(None, map(str.strip, lines)))
    return Dataset(texts, numbered(len(texts)), notes=[f"Each line is one document ({override})."])


def is_prose(lines: list[str], options: ReadOptions) -> bool:
    """Tell whether most lines are words and not fields, and the first is no header."""
    as_table = options.header, options.separator, options.text, options.label, options.id
    if any(as_table) or options.transpose or options.wants_text is False:
        return False
    sample = [line.strip()[:2000] for line in islice(filter(str.strip, lines), SAMPLED_ROWS)]
    if 3 * sum(map(_is_document, sample)) <= 2 * len(sample):
        return False
    if not _is_document(sample[0]):
        return guess_separator(lines) is None
    is_long = [rough_word_count(line) >= 3 for line in sample]
    is_heading = sample[0].casefold() in TEXT_NAMES or (
        not is_long[0] and 2 * sum(is_long) >= len(sample)
    )
    # Below a heading, a document's commas would be quoted.
    return not is_heading or any(len(fields) > 1 for _, fields in first_rows(lines, ","))


def _is_document(line: str) -> bool:
    n_fields, parts = 1 + sum(map(line.count, ",;|")), line.split()
    n_numbers = sum(map(is_number_or_missing, parts))
    if "\t" in line or 2 * n_numbers >= len(parts):
        return False
    return n_fields == 1 or (
        rough_word_count(line) >= 2.5 * n_fields and 4 * n_numbers < len(parts)
    )
