"""Excel and OpenDocument workbooks."""

import re
import zipfile
from collections.abc import Iterator
from datetime import datetime, time, timedelta
from functools import partial, reduce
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
_RESULT = re.compile(_FILLED_CELL.pattern + rb"<f[^<>]*>[^<>]*</f><v>([^<>]+)</v>")
_VALUE = re.compile(rb"[<:](?:v|is)>[^<]|<is>")
# The library gives these as empty cells: an error other than #N/A, and a formula with no result.
_NO_VALUE = re.compile(rb"<v>#(?!N/A)[A-Z/0]+[!?]</v>|</f>(?:<v\s*/>|<v></v>)?</c>")
_EMPTY_TEXT_RESULT = re.compile(rb't="str"[^<>]*><f[^<>]*>[^<>]*</f>(?:<v\s*/>|<v></v>)')
_ROWS_IN_A_BLOCK = 200


class _Sheet(NamedTuple):
    n_filled: int
    n_spanned: int  # the library takes memory for the whole rectangle
    n_lost: int
    uncalculated: set[tuple[int, int]]  # rows and columns, from 1


def read_workbook(path: Path, options: ReadOptions) -> Dataset:
    import python_calamine

    notes = []
    with blaming_the_file("a workbook"), path.open("rb") as file:
        sizes = _sheets(path)
        book = python_calamine.CalamineWorkbook.from_filelike(file)  # whatever the suffix says
        load = partial(book.get_sheet_by_name, load_merged_cells=False)
        sheets = {
            own.name: sizes.get(own.name) or _counted(load(own.name))
            for own in book.sheets_metadata
            if options.sheet is not None or own.visible == python_calamine.SheetVisibleEnum.Visible
        }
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
        sheet = load(name)
    if (n_lost := sheets[name].n_lost) > 0:
        notes.append(f"{n_lost:,} formula(s) have an error or no result: they count as missing.")
    records = _records(sheet, sheets[name].uncalculated, notes)
    if not (first := list(islice(records, _ROWS_IN_A_BLOCK))):
        raise ValueError("it is empty.")
    header = find_header(first, options, notes, "row")
    further = iter(lambda: list(islice(records, _ROWS_IN_A_BLOCK)), [])
    blocks = map(as_block, chain([first[header.n_above :]], further))
    dataset = table_of_rows(header, blocks, options, notes, separator=None)
    dataset._reading |= {"sheet": name} if len(filled) > 1 else {}
    return dataset


def _records(
    sheet: Any, uncalculated: set[tuple[int, int]], notes: list[str]
) -> Iterator[NumberedRow]:
    (top, left), rows = sheet.start or (0, 0), sheet.to_python()
    for line, column in uncalculated:
        rows[line - top - 1][column - left - 1] = ""
    # A workbook stores a duration as a number, and shows a short one as a time of day.
    if any({time, timedelta} & {*map(type, row[1:])} for row in rows):
        notes.append("Durations and times without a date are read as seconds (see --ignore).")
        rows = [[row[0], *map(_in_seconds, row[1:])] for row in rows]  # the first may name the rows
    for line, row in enumerate(rows, top + 1):
        if any(fields := list(map(as_cell, row))):
            yield line, fields


def _in_seconds(value: Any) -> Any:
    span = datetime.combine(datetime.min, value) - datetime.min if type(value) is time else value
    return span.total_seconds() if isinstance(span, timedelta) else span


def _counted(sheet: Any) -> _Sheet:
    """For the formats that the library loads whole on opening them."""
    check_table_size(n_spanned := sheet.height * sheet.width)
    return _Sheet(sum(len(row) - row.count("") for row in sheet.to_python()), n_spanned, 0, set())


def _sheets(path: Path) -> dict[str, _Sheet]:
    """An .xlsx file's, from their XML, since the library would load each to tell its size."""
    if not zipfile.is_zipfile(path):
        return {}
    with zipfile.ZipFile(path) as archive:
        check_text_size(sum(member.file_size for member in archive.infolist()))
        parts = {name.replace("\\", "/").lower().strip("/"): name for name in archive.namelist()}
        if (main := next((name for name in parts if name.endswith("workbook.xml")), None)) is None:
            return {}
        folder, sheets = main.removesuffix("workbook.xml"), {}
        book, links = (
            ElementTree.fromstring(archive.read(parts[name]))
            for name in (main, f"{folder}_rels/workbook.xml.rels")
        )
        targets = {link.get("Id"): link.get("Target", "").replace("\\", "/") for link in links}
        # A program that cannot calculate asks for it to be done on loading.
        is_stale = any(own.get("fullCalcOnLoad") for own in book.iterfind("{*}calcPr"))
        for sheet in book.iterfind(".//{*}sheet"):
            link = next(value for key, value in sheet.items() if key.endswith("}id"))
            member = folder + targets[link].lower().lstrip("/").removeprefix(folder)
            sheets[sheet.get("name", "")] = _measured(archive.read(parts[member]), is_stale)
    return sheets


def _column_number(letters: bytes) -> int:
    return reduce(lambda n, letter: 26 * n + letter - 64, letters, 0)


def _measured(content: bytes, is_stale: bool) -> _Sheet:
    letters, height = {b"A"}, 0
    for cell in _FILLED_CELL.finditer(content):
        letters.add(cell[1])
        height = max(height, int(cell[2]))
    width = max(map(_column_number, letters))
    # Such a program writes 0 for each result that it was not given.
    results = _RESULT.findall(content) if is_stale and b"</f>" in content else []
    given = {column for column, _, result in results if result != b"0"}
    zeros = {(int(line), _column_number(own)) for own, line, _ in results if own not in given}
    n_lost = len(_NO_VALUE.findall(content)) - len(_EMPTY_TEXT_RESULT.findall(content)) + len(zeros)
    return _Sheet(sum(1 for _ in _VALUE.finditer(content)), height * width, n_lost, zeros)
