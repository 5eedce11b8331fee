"""Reads the tables in `meta/`. A file or a line that is damaged costs only the episodes that it listed."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from topawr.data import limits, parquet
from topawr.support.errors import first_line
from topawr.support.texts import read_text

type Row = dict[str, Any]


@dataclass(frozen=True)
class Listing:
    # By episode index. Empty cells are left out.
    rows: dict[int, Row]
    # The episodes that are listed twice, in different ways.
    conflicting: set[int]
    # What could not be read, and why.
    damage: list[str]


def list_episodes(folder: Path, info: dict[str, Any]) -> Listing:
    is_v3 = info["codebase_version"] == "v3.0"
    readers = (_tables, _episode_lines) if is_v3 else (_episode_lines, _tables)
    listed, damage = readers[0](folder)
    if not listed and not damage:
        listed, damage = readers[1](folder)
    if damage and not (listed and all("episode_index" in row for row in listed)):
        raise ValueError(damage[0])
    if not listed and info.get("total_episodes") != 0:
        raise ValueError("it lists no episodes, in episodes.jsonl or episodes/")
    rows: dict[int, Row] = {}
    conflicting = set()
    for number, whole in enumerate(listed):
        row = {key: value for key, value in whole.items() if value is not None}
        index = int(row.get("episode_index", number))
        if is_v3 and rows.get(index, row) != row:
            conflicting.add(index)
        rows[index] = row  # a v2 recorder that did an episode again added a line for it
    return Listing(dict(sorted(rows.items())), conflicting, damage)


def list_tasks(folder: Path) -> dict[int, str]:
    """By task index."""
    (rows, damage), file = _lines(folder, "tasks"), folder / "meta/tasks.parquet"
    if damage:
        raise ValueError(damage[0])
    try:
        rows = rows or (_table(folder, file) if file.is_file() else [])
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{file.name} cannot be read ({first_line(error)})") from error
    texts = [row.get("task") or row.get("__index_level_0__") or "" for row in rows]
    return {row.get("task_index", number): str(texts[number]).strip() for number, row in enumerate(rows)}


def parsed(text: str, name: str, lines_before: int = 0) -> Row:
    try:
        content = json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"{name}, line {lines_before + error.lineno}: {error.msg}") from error
    if not isinstance(content, dict):
        raise ValueError(f"{name}, line {lines_before + 1}: it does not begin with {{")
    return content


def _tables(folder: Path) -> tuple[list[Row], list[str]]:
    rows, damage = [], []
    for file in parquet.files_in(folder / "meta/episodes"):
        try:
            rows += _table(folder, file)
        except (pa.ArrowException, OSError, ValueError):
            damage.append(f"{file.relative_to(folder).as_posix()} is unfinished or damaged")
    return rows, damage


def _table(folder: Path, file: Path) -> list[Row]:
    with pq.ParquetFile(limits.inside(folder, file), page_checksum_verification=True) as opened:
        table = opened.read([name for name in opened.schema_arrow.names if not name.startswith("stats/")])
    table.validate(full=True)
    return table.to_pylist()


def _episode_lines(folder: Path) -> tuple[list[Row], list[str]]:
    return _lines(folder, "episodes")


def _lines(folder: Path, name: str) -> tuple[list[Row], list[str]]:
    file, rows, damage = folder / f"meta/{name}.jsonl", [], []
    for number, line in enumerate(read_text(limits.inside(folder, file)).split("\n") if file.is_file() else []):
        try:
            rows += [parsed(line, f"meta/{file.name}", number)] if line.strip() else []
        except ValueError as error:
            damage.append(str(error))
    return rows, damage
