"""Changes the outcome of a trial that is already recorded."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from topawr.data.outcomes import REWARD, SUCCESS
from topawr.support.console import warn
from topawr.support.errors import first_line
from topawr.support.files import replacing


def amend_outcome(recording: Path, episode: int, success: bool, credit: float) -> None:
    """It never raises: an arm may be waiting, and the log has the new verdict already."""
    try:
        for file in sorted(recording.glob("data/*/*.parquet"), reverse=True):  # the episode is one of the last
            table = pq.read_table(file)
            rows = [row for row, index in enumerate(table["episode_index"].to_pylist()) if index == episode]
            if rows:
                with replacing(file) as scratch:
                    pq.write_table(_with_outcome(table, rows[-1], success, credit), scratch)
                return
    except (OSError, pa.ArrowException) as error:
        warn(f"The log has the new verdict, but episode {episode} of {recording} keeps the old: {first_line(error)}.")


def _with_outcome(table: pa.Table, row: int, success: bool, credit: float) -> pa.Table:
    for key, value in ((SUCCESS, float(success)), (REWARD, credit)):
        values, field = table[key].to_pylist(), table.field(key)
        values[row] = value
        table = table.set_column(table.column_names.index(key), field, pa.array(values, field.type))
    return table
