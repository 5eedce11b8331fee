"""Ways in which a kill, a bad copy, a failing disk or a careless script changes a file."""

import json
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from hypothesis import strategies

_OF_BYTES = ("delete", "cut short", "zero", "overwrite")
_OF_ROWS = ("shuffle", "repeat a row", "drop a row")
_ODD_VALUES = (None, -1, 0, 2.5, 10**15, float("nan"), "", "text", [], [1], {}, True)


@dataclass(frozen=True)
class Damage:
    file: str
    kind: str
    # It decides the place and the bytes.
    seed: int

    @property
    def changes_content(self):
        """So that it may be another valid file."""
        return self.kind in ("zero", "overwrite", "odd value")

    def apply(self, folder):
        file, rng = folder / self.file, np.random.default_rng(self.seed)
        if self.kind == "delete":
            file.unlink()
        elif self.kind in _OF_BYTES:
            file.write_bytes(self._bytes(file.read_bytes(), rng))
        elif self.kind == "odd value":
            (_edit_column if file.suffix == ".parquet" else _edit_json)(file, rng)
        elif file.suffix == ".parquet":
            table = pq.read_table(file)
            pq.write_table(table.take(np.array(self._rows(len(table), rng), int)), file)
        else:
            lines = file.read_bytes().splitlines(keepends=True)
            file.write_bytes(b"".join(lines[number] for number in self._rows(len(lines), rng)))

    def _bytes(self, content, rng):
        place, size = rng.integers(len(content)), rng.choice([1, 8, 64])
        if self.kind == "cut short":
            return content[:place]
        patch = bytes(size) if self.kind == "zero" else rng.bytes(size)
        return (content[:place] + patch + content[place + size :])[: len(content)]

    def _rows(self, count, rng):
        rows, chosen = list(range(count)), int(rng.integers(count))
        if self.kind == "shuffle":
            return rng.permutation(count).tolist()
        return rows[:chosen] + [chosen] * (2 if self.kind == "repeat a row" else 0) + rows[chosen + 1 :]


def _pick(choices, rng):
    return list(choices)[rng.integers(len(choices))]


def _edit_json(file, rng):
    is_lines = file.suffix == ".jsonl"
    whole = list(map(json.loads, file.read_text().splitlines() if is_lines else [file.read_text()]))
    parent, key = whole, int(rng.integers(len(whole)))
    while isinstance(child := parent[key], dict | list) and child and rng.random() < 0.8:
        parent, key = child, _pick(child if isinstance(child, dict) else range(len(child)), rng)
    parent[key] = _pick(_ODD_VALUES, rng)
    file.write_text("".join(json.dumps(item) + "\n" for item in whole))


def _edit_column(file, rng):
    """One cell, or the whole column if the value is of another type."""
    table = pq.read_table(file)
    name = _pick([name for name in table.column_names if not name.startswith("stats/")], rng)
    cells, value = table[name].to_pylist(), _pick([x for x in _ODD_VALUES if x != {}], rng)
    cells[rng.integers(len(cells))] = value
    try:
        column = pa.array(cells)
    except (pa.ArrowException, TypeError):
        column = pa.array([value] * len(cells))
    pq.write_table(table.set_column(table.column_names.index(name), name, column), file)


def damages(folder, *patterns):
    """For the files in `folder` that match. Each pattern is about as likely as another."""

    def of_file(name):
        kinds = _OF_BYTES + (_OF_ROWS if name.endswith((".parquet", ".jsonl")) else ())
        kinds += ("odd value",) if name.endswith((".parquet", ".jsonl", ".json")) else ()
        return strategies.builds(Damage, strategies.just(name), strategies.sampled_from(kinds), seeds)

    seeds = strategies.integers(0, 2**32)
    groups = [[file.relative_to(folder).as_posix() for file in sorted(folder.glob(item))] for item in patterns]
    return strategies.one_of(strategies.sampled_from(names) for names in groups if names).flatmap(of_file)
