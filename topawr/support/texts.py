"""Text files and tables that people write, as Windows, editors and spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path

from bs4 import UnicodeDammit

from topawr.support.console import warn
from topawr.support.errors import TopawrError

# The most bytes of a table or another text file.
MAX_TEXT_BYTES = 500 * 10**6
_TITLE_ROWS = 20
_SEPARATORS = ",;\t|"

type Columns = Mapping[str, Collection[str]]


class NoHeaderError(TopawrError):
    """The file may be a table of something else."""


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    if not path.is_file():
        raise TopawrError(f"{path} is missing.", "Check the path.")
    if path.stat().st_size > max_bytes:
        raise TopawrError(f"{path} is over the limit of {max_bytes // 10**6} MB.", "Check that it is the right file.")
    decoded = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"])
    text, encoding = decoded.unicode_markup or "", decoded.original_encoding or "utf-8"
    if "\0" in text or text.startswith("{\\rtf"):
        raise TopawrError(f"{path} is not a text file.", "Save it as plain UTF-8 text; from a spreadsheet, as CSV.")
    if not encoding.startswith("utf"):
        warn(f"{path} is not UTF-8, so it is read as {encoding}. If its text looks wrong, save it as UTF-8.")
    return io.StringIO(text, newline=None).read()


def read_typed(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """A file that a person wrote. Pasted from a web page, it may have no-break spaces and a code fence."""
    return re.sub(r"(?m)^```\w* *$", "", read_text(path, max_bytes).replace("\N{NO-BREAK SPACE}", " "))


def keyword(text: str) -> str:
    """A heading, or a word from a fixed list, whatever its letter case, width, spacing and final full stop."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", text).casefold().strip().rstrip(".:"))


def is_table(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv")


def is_blank(cell: str) -> bool:
    """Empty, or one of the ways in which people and programs write that a value is missing."""
    return cell.casefold() in _blanks()


@cache
def _blanks() -> set[str]:
    from pyarrow.csv import ConvertOptions

    return {word.casefold() for word in ("-", "none", "unknown", *ConvertOptions().null_values)}


def read_table(
    path: Path, columns: Columns, required: Collection[str], others: bool = False
) -> list[tuple[int, dict[str, str]]]:
    """A CSV's rows with their line numbers. `columns` gives the headings that each column may have.

    With `others`, any other column comes too, under its heading. Comments and rows with nothing in them are left out.
    """
    lines = io.StringIO(read_typed(path)).readlines()
    separator = _separator(path, lines, columns, required)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != "\t", strict=True)
    places: dict[str, int] = {}
    rows, header, line = [], [], 0
    try:
        for row in reader:
            cells, line = [cell.strip() for cell in row], reader.line_num
            if not set(required) <= places.keys():
                header, places = cells, _places(cells, columns)
                if others:
                    places |= {x: n for n, x in enumerate(cells) if x and n not in places.values() and x not in places}
                continue
            if len(header) == 1:  # then a separator is part of the text
                cells = [f"{separator} ".join(filter(None, cells))]
            named = {column: cells[place] for column, place in places.items() if place < len(cells)}
            if cells == header or not any(named.values()) or cells[0].startswith("# "):
                continue
            if any(cells[len(header) :]):
                remedy = "Put a text that has a comma in quotes, and give every column a heading."
                raise TopawrError(f"{path}, line {line}, has more cells than the header.", remedy)
            rows.append((line, dict.fromkeys([*columns, *places], "") | named))
    except csv.Error as error:
        raise TopawrError(f"{path}, after line {line}: {error}.", "Close its quotation marks.") from error
    return rows


def _separator(path: Path, lines: list[str], columns: Columns, required: Collection[str]) -> str:
    """The one that splits a line into the headings. Title rows and decimal commas mislead `csv.Sniffer`."""
    for separator in _SEPARATORS:
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=separator != "\t")
        with suppress(csv.Error):
            first = islice((row for row in rows if "".join(row).strip()), _TITLE_ROWS)
            if any(set(required) <= _places(row, columns).keys() for row in first):
                return separator
    raise NoHeaderError(
        f"{path} has no header row with the columns {' and '.join(required)}.", f"Begin it with: {','.join(columns)}"
    )


def _places(header: list[str], columns: Columns) -> dict[str, int]:
    """A column's own name wins over its other headings."""
    names = [keyword(cell) for cell in header]
    found = {column: [names.index(x) for x in (column, *others) if x in names] for column, others in columns.items()}
    return {column: places[0] for column, places in found.items() if places}


def as_cell(value: object) -> object:
    """A spreadsheet would run text that begins like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip()[:1] in tuple("=+-@") else value
