"""Excel workbooks."""

import re
import zipfile
from functools import reduce
from pathlib import Path

from anypca._io.cell_values import as_cell
from anypca._io.column_names import find_column
from anypca._io.dataset import Dataset
from anypca._io.delimited import Record, split_table, table_from_records
from anypca._io.limits import check_table_size, check_text_size
from anypca._io.matrix import blaming_the_file
from anypca._io.options import ReadOptions
from anypca._notice import some

_FILLED_CELL = re.compile(rb"""[<:]c\s(?:[^<>]*\s)?r=["']([A-Z]+)(\d+)["'][^<>]*(?<!/)>""")
# The library gives these as empty cells: an error other than #N/A, and a formula with no result.
_NO_VALUE = re.compile(rb"<v>#(?!N/A)[A-Z/0]+[!?]</v>|</f>(?:<v\s*/>|<v></v>)?</c>")
_EMPTY_TEXT_RESULT = re.compile(rb't="str"[^<>]*><f[^<>]*>[^<>]*</f>(?:<v\s*/>|<v></v>)')


def read_workbook(path: Path, options: ReadOptions) -> Dataset:
    import python_calamine

    with blaming_the_file("an Excel workbook", python_calamine.CalamineError, OSError):
        notes = _inspect(path)
        book = python_calamine.CalamineWorkbook.from_path(path)
        shown = python_calamine.SheetVisibleEnum.Visible
        names = [own.name for own in book.sheets_metadata if options.sheet or own.visible == shown]
        if options.sheet is not None:
            if (found := find_column(names, options.sheet)) is None:
                raise ValueError(f"it has no sheet {options.sheet!r}, only {some(names, 12)}.")
            names = [found]
        sheets = {name: book.get_sheet_by_name(name) for name in names}
        filled = [name for name in names if sheets[name].start is not None]
        if not filled:
            raise ValueError("it is empty.")
        name = max(filled, key=lambda own: sheets[own].height * sheets[own].width)
        start = sheets[name].start or (0, 0)
        records: list[Record] = []
        for line, row in enumerate(sheets[name].to_python(), start[0] + 1):
            if any(fields := [as_cell(value) for value in row]):
                records.append((line, fields))
    if len(filled) > 1:
        notes.append(f"Of {some(filled)}, the largest sheet, {name!r}, is read (see --sheet).")
    return table_from_records(*split_table(records, options, notes), options, None, notes, "row")


def _inspect(path: Path) -> list[str]:
    """The library takes memory for the whole rectangle that a sheet's cells span."""
    n_lost = 0
    with zipfile.ZipFile(path) as archive:
        check_text_size(sum(member.file_size for member in archive.infolist()))
        for member in archive.namelist():
            if not member.lower().endswith(".xml"):
                continue
            content, letters, height = archive.read(member), {b"A"}, 0
            for cell in _FILLED_CELL.finditer(content):
                letters.add(cell[1])
                height = max(height, int(cell[2]))
            width = max(reduce(lambda n, letter: 26 * n + letter - 64, own, 0) for own in letters)
            check_table_size(height * width)
            n_lost += len(_NO_VALUE.findall(content)) - len(_EMPTY_TEXT_RESULT.findall(content))
    note = (
        f"{n_lost:,} formula(s) in the workbook have an error or no result: they count as missing."
    )
    return [note] if n_lost > 0 else []
