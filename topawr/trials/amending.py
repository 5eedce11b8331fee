"""Changes the outcome of a trial that is already recorded."""

from pathlib import Path

import pyarrow as pa

from topawr.data.outcomes import REWARD, SUCCESS
from topawr.data.writer import change_last_frame
from topawr.support.console import warn
from topawr.support.errors import first_line


def amend_outcome(recording: Path, episode: int, success: bool, credit: float) -> None:
    """It never raises: an arm may be waiting, and the log has the new verdict already."""
    try:
        change_last_frame(recording, episode, {SUCCESS: float(success), REWARD: credit})
    except (OSError, ValueError, LookupError, pa.ArrowException) as error:
        warn(f"The log has the new verdict, but episode {episode} of {recording} keeps the old: {first_line(error)}.")
