"""Turn a worksheet into a grid of text cells."""

import re
import zipfile
import zlib
from collections.abc import Callable, Collection
from functools import cache
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from data_prep.errors import DataError
from data_prep.user_files import grid, names
from data_prep.user_files import options as limits

_CELL = re.compile(rb'<(?:\w+:)?c\b[^>]*?\br="([A-Z]{1,3})(\d{1,7})"[^>]*(?<!/)>')
_DAMAGED = (CalamineError, zipfile.BadZipFile, zlib.error, ElementTree.ParseError, KeyError)
Sheets = Callable[[str], Any]


def read(path: Path, columns: Collection[str], options: limits.ReadOptions) -> grid.Grid:
    try:
        members = _sheet_members(path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:

            @cache
            def check(name: str) -> None:
                if name in members:
                    _check_extent(path, members[name], name)

            def sheets(name: str) -> Any:
                check(name)
                return workbook.get_sheet_by_name(name)

            sheet = sheets(_choose_sheet(workbook, sheets, options.sheet, columns))
            limits.check_shape(sheet.height - 1, sheet.width)
            rows = sheet.to_python()
    except _DAMAGED as error:
        raise DataError(
            f"The file cannot be opened as a workbook ({error}). Save it again as .xlsx or CSV, "
            "with no password. A zip archive has to be unpacked first."
        ) from error
    first_line = sheet.start[0] + 1 if sheet.start else 1
    decimal = options.decimal or "."
    texts = ([_cell_text(cell, decimal) for cell in row] for row in rows)
    return grid.build(enumerate(texts, first_line), separator=None)


def _sheet_members(path: Path) -> dict[str, str]:
    """In an .xlsx file, each sheet's place in the archive; nothing for other formats."""
    if not zipfile.is_zipfile(path):
        return {}
    with zipfile.ZipFile(path) as archive:
        limits.check_bytes(sum(member.file_size for member in archive.infolist()))
        if "xl/workbook.xml" not in archive.namelist():
            return {}
        book, links = (
            ElementTree.fromstring(archive.read(name))
            for name in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
        )
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    return {
        sheet.get("name", ""): "xl/" + targets[link].removeprefix("/").removeprefix("xl/")
        for sheet in book.iterfind("{*}sheets/{*}sheet")
        for key, link in sheet.items()
        if key.endswith("}id")
    }


def _check_extent(path: Path, member: str, name: str) -> None:
    """The library fills the whole rectangle around a sheet's cells, however few they are."""
    row, column, tail = 0, b"A", b""
    with zipfile.ZipFile(path) as archive, archive.open(member) as stream:
        while chunk := stream.read(1 << 20):
            if found := _CELL.findall(tail + chunk):
                letters, numbers = zip(*found, strict=True)
                row = max(row, *map(int, set(numbers)))
                column = max({column, *letters}, key=lambda each: (len(each), each))
            tail = chunk[-500:]
    width = sum((letter - ord("@")) * 26**place for place, letter in enumerate(column[::-1]))
    if width > limits.MAX_COLUMNS or row * width > limits.MAX_SHEET_CELLS:
        raise DataError(
            f"Sheet {name!r} reaches row {row:,} and column {column.decode()}, past the limit of "
            f"{limits.MAX_COLUMNS:,} columns or {limits.MAX_SHEET_CELLS:,} cells. Delete any stray "
            "cells out there, or save the sheet as CSV."
        )


def _choose_sheet(
    workbook: CalamineWorkbook, sheets: Sheets, wanted: str | None, columns: Collection[str]
) -> str:
    if wanted is not None:
        return workbook.sheet_names[names.find(wanted, workbook.sheet_names, "sheet")]
    visible = [
        sheet.name
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    if len(visible) > 1:
        visible = [name for name in visible if sheets(name).height]
    if not visible:
        raise DataError("The workbook's visible sheets are empty.")
    if len(visible) > 1 and columns:
        visible = [name for name in visible if _has_columns(sheets(name), columns)] or visible
    if len(visible) > 1:
        raise DataError(
            f"The workbook has several sheets: {names.listing(visible)}. Choose one with --sheet."
        )
    return visible[0]


def _has_columns(sheet: Any, columns: Collection[str]) -> bool:
    keys = {names.name_key(column) for column in columns}
    rows = sheet.to_python(nrows=grid.HEADER_SEARCH_ROWS)
    return any(keys <= {names.name_key(str(cell)) for cell in row} for row in rows)


def _cell_text(cell: object, decimal: str) -> str:
    if not isinstance(cell, float):
        return str(cell)
    if cell.is_integer() and abs(cell) < 1e15:
        return str(int(cell))
    # A stored 1.234 is certainly a fraction; as 1.2340 it cannot be taken for thousands.
    return re.sub(r"(?<=\.\d{3})$", "0", repr(cell)).replace(".", decimal)
