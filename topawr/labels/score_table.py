"""Another program's scores after a trip through a spreadsheet: as a CSV, or with other headings and types."""

import re
from pathlib import Path

import pyarrow as pa

from topawr.support.errors import TopawrError
from topawr.support.texts import is_blank, keyword, read_table

KEYS = ("index", "episode_index", "frame_index")


def read_csv(path: Path) -> pa.Table:
    """As texts that numpy can turn into numbers. Only the column that is used has to hold any."""
    columns = {"episode_index": ("episode",), "frame_index": ("frame",)}
    rows = []
    for line, row in read_table(path, columns, list(columns), others=True):
        if grouped := [row[key] for key in columns if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", row[key])]:
            cause = f"{path}, line {line}: '{grouped[0]}' may have a decimal mark or a thousands separator."
            raise TopawrError(cause, "Save the episodes and frames as plain whole numbers.")
        rows.append(row)
    cells = {name: [row[name] for row in rows] for name in (rows[0] if rows else columns)}
    return pa.table({name: ["nan" if is_blank(x) else x.replace(",", ".") for x in own] for name, own in cells.items()})


def with_whole_keys(table: pa.Table) -> pa.Table:
    """The columns that number the frames, under their usual names and as integers."""
    for place, name in enumerate(table.column_names):
        if (key := keyword(name)) in KEYS and (name == key or key not in table.column_names):
            table = table.set_column(place, key, table[name].cast(pa.float64()).cast(pa.int64()))
    return table
