"""Excel workbooks."""

import re
import zipfile
from collections.abc import Iterator
from functools import reduce
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from anypca._io.cell_values import as_cell
from anypca._io.column_names import find_column
from anypca._io.dataset import Dataset
from anypca._io.formats.matrix import blaming_the_file
from anypca._io.layout.header import NumberedRow, find_header
from anypca._io.limits import check_table_size, check_text_size
from anypca._io.options import ReadOptions
from anypca._io.table import as_block, table_of_rows
from anypca._notice import some

_FILLED_CELL = re.compile(rb"""[<:]c\s(?:[^<>]*\s)?r=["']([A-Z]+)(\d+)["'][^<>]*(?<!/)>""")
_VALUE = re.compile(rb"[<:](?:v|is)>[^<]|<is>")
# The library gives these as empty cells: an error other than #N/A, and a formula with no result.
_NO_VALUE = re.compile(rb"<v>#(?!N/A)[A-Z/0]+[!?]</v>|</f>(?:<v\s*/>|<v></v>)?</c>")
_EMPTY_TEXT_RESULT = re.compile(rb't="str"[^<>]*><f[^<>]*>[^<>]*</f>(?:<v\s*/>|<v></v>)')
_ROWS_IN_A_BLOCK = 200


class _Sheet(NamedTuple):
    n_filled: int
    n_spanned: int  # the library takes memory for the whole rectangle
    n_lost: int


def read_workbook(path: Path, options: ReadOptions) -> Dataset:
    import python_calamine

    notes = []
    with blaming_the_file("an Excel workbook"):
        sheets = _sheets(path, with_hidden=options.sheet is not None)
        filled = [name for name, size in sheets.items() if size.n_filled]
        wanted = options.sheet or (options.fitted and options.fitted.sheet)
        name = find_column(list(sheets), wanted) if wanted else None
        if name is None and options.sheet is not None:
            raise ValueError(f"it has no sheet {options.sheet!r}, only {some(list(sheets), 12)}.")
        if name is None and filled:
            name = max(filled, key=lambda title: sheets[title].n_filled)
            if len(filled) > 1:
                notes.append(
                    f"Of {some(filled)}, the fullest sheet, {name!r}, is read (see --sheet)."
                )
        if name not in filled:
            raise ValueError("it is empty.")
        check_table_size(sheets[name].n_spanned)
        sheet = python_calamine.CalamineWorkbook.from_path(path).get_sheet_by_name(name)
    if (n_lost := sheets[name].n_lost) > 0:
        notes.append(f"{n_lost:,} formula(s) have an error or no result: they count as missing.")
    records = _records(sheet)
    if not (first := list(islice(records, _ROWS_IN_A_BLOCK))):
        raise ValueError("it is empty.")
    header = find_header(first, options, notes, "row")
    further = iter(lambda: list(islice(records, _ROWS_IN_A_BLOCK)), [])
    blocks = map(as_block, chain([first[header.n_above :]], further))
    dataset = table_of_rows(header, blocks, options, notes, unit="row")
    dataset._reading |= {"sheet": name} if len(filled) > 1 else {}
    return dataset


def _records(sheet: Any) -> Iterator[NumberedRow]:
    for line, row in enumerate(sheet.to_python(), (sheet.start or (0, 0))[0] + 1):
        if any(fields := list(map(as_cell, row))):
            yield line, fields


def _sheets(path: Path, *, with_hidden: bool) -> dict[str, _Sheet]:
    """Measured from their XML, since the library would load each one to tell its size."""
    sheets = {}
    with zipfile.ZipFile(path) as archive:
        check_text_size(sum(member.file_size for member in archive.infolist()))
        book, links = (
            ElementTree.fromstring(archive.read(f"xl/{name}"))
            for name in ("workbook.xml", "_rels/workbook.xml.rels")
        )
        targets = {link.get("Id"): link.get("Target", "") for link in links}
        for sheet in book.iterfind(".//{*}sheet"):
            if with_hidden or sheet.get("state", "visible") == "visible":
                link = next(value for key, value in sheet.items() if key.endswith("}id"))
                member = "xl/" + targets[link].lstrip("/").removeprefix("xl/")
                sheets[sheet.get("name", "")] = _measured(archive.read(member))
    return sheets


def _measured(content: bytes) -> _Sheet:
    letters, height = {b"A"}, 0
    for cell in _FILLED_CELL.finditer(content):
        letters.add(cell[1])
        height = max(height, int(cell[2]))
    width = max(reduce(lambda n, letter: 26 * n + letter - 64, column, 0) for column in letters)
    n_lost = len(_NO_VALUE.findall(content)) - len(_EMPTY_TEXT_RESULT.findall(content))
    return _Sheet(sum(1 for _ in _VALUE.finditer(content)), height * width, n_lost)
