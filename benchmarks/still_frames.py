"""What anybody's script would do about hesitation: delete each frame whose command equals the one before it."""

import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from topawr.data.demos import ACTION


def without_still_frames(source: Path, folder: Path) -> Path:
    """Of a v3.0 dataset with one data file. The rows keep their timestamps, which is how their pictures are found."""
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("scores"))
    (data,), (listing,) = folder.glob("data/*/*.parquet"), folder.glob("meta/episodes/*/*.parquet")
    table = pq.read_table(data)
    moves = np.diff(table[ACTION].to_pylist(), axis=0, prepend=np.nan).any(axis=1)
    table = table.filter(moves | (table["frame_index"].to_numpy() == 0))
    lengths = np.bincount(table["episode_index"].to_numpy())
    frames = np.concatenate([np.arange(length) for length in lengths])
    pq.write_table(_with(table, frame_index=frames, index=np.arange(len(table))), data)
    ends = lengths.cumsum()
    episodes = _with(pq.read_table(listing), length=lengths, dataset_from_index=ends - lengths, dataset_to_index=ends)
    pq.write_table(episodes, listing)
    return folder


def _with(table: pa.Table, **columns: np.ndarray) -> pa.Table:
    for name, values in columns.items():
        table = table.set_column(table.column_names.index(name), name, [values])
    return table
