"""Another program's score file, such as `lerobot-score` writes, as measurements."""

import hashlib
import json
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from topawr.data.dataset import Dataset
from topawr.labels.file import INFO_KEY, PREVIEW_HORIZON, Labels, label_path, read_verified
from topawr.labels.measurement import ESTIMATE, FOREIGN, GIVEN_WEIGHT, Measurement, Settings
from topawr.labels.score_table import KEYS, read_csv, with_whole_keys
from topawr.support.console import note, warn
from topawr.support.errors import TopawrError, first_line, unknown_choice
from topawr.support.texts import is_table

# Such as weight, sample_weight or topawr.weight.
_WEIGHT = re.compile(r"(^|[^a-z])weights?$", re.IGNORECASE)


def find_scores(dataset: Dataset, name: str) -> tuple[Path, str | None]:
    """The file and the column that `NAME_OR_PATH[#COLUMN]` stands for."""
    file, _, column = name.rpartition("#") if "#" in Path(name).name else (name, "", "")
    is_path = file.lower().endswith(".parquet") or is_table(Path(file))
    path = Path(file).expanduser() if is_path else label_path(dataset.root, file)
    return path, column or None


def is_foreign(path: Path) -> bool:
    if is_table(path):
        return True
    try:
        return "topawr" not in json.loads((pq.read_schema(path).metadata or {}).get(INFO_KEY, "{}"))
    except (pa.ArrowException, OSError, ValueError, TypeError):
        return False  # reading it as ours says what is wrong


def read_scores(dataset: Dataset, path: Path, column: str | None, as_progress: bool = False) -> Labels:
    """Episodes are matched by number, since such a file has no fingerprints. A column's name says what it holds."""
    try:
        table = with_whole_keys(read_csv(path) if is_table(path) else read_verified(path))
        metadata = {key: json.loads(x) for key, x in (table.schema.metadata or {}).items() if x.startswith(b"{")}
        signals = metadata.get(INFO_KEY, {}).get("signals", {})
        column = _column(path, table, column)
        episodes, frames = (table[key].to_numpy() for key in KEYS[1:])
        values = table[column].to_numpy().astype(np.float32)
    except (pa.ArrowException, OSError, KeyError, ValueError, TypeError) as error:
        remedy = "It needs the columns episode_index and frame_index, and one of numbers."
        raise TopawrError(f"Cannot read the scores in {path}: {first_line(error)}.", remedy) from error
    kind = GIVEN_WEIGHT if _WEIGHT.search(column) and not as_progress else ESTIMATE
    note(f"{'Weights' if kind == GIVEN_WEIGHT else 'Progress'}: the column {column} of {path.name}")
    if kind == GIVEN_WEIGHT:
        _require_weights(path, column, values)
    elif signals.get(column, {}).get("greater_is_better") is False:
        values *= -1
    known = {episode.index: episode for episode in dataset.episodes}
    identity = metadata.get(b"lerobot.scores.dataset", {})
    scored, starts = (
        identity.get("total_frames", 0),
        table["index"].to_numpy() - frames if "index" in table.column_names else None,
    )
    if identity.get("repo_id", dataset.repo_id) != dataset.repo_id:
        warn(f"{path} was made for {identity['repo_id']}, and is taken to be of {dataset.repo_id}.")
    rows = np.lexsort((frames, episodes))
    rows = rows[np.isfinite(values[rows])]
    digest = hashlib.sha256(values.tobytes()).hexdigest()[:16]
    measurements = {}
    for own in np.split(rows, np.flatnonzero(np.diff(episodes[rows])) + 1) if len(rows) else []:
        episode = known.get(int(episodes[own[0]]))
        fits = episode and frames[own[0]] >= 0 and frames[own[-1]] < episode.length and np.diff(frames[own]).all()
        fits = fits and episode and (starts is None or (starts[own] == episode.start).all())
        if not (episode and fits) or scored > sum(each.length for each in known.values()):
            cause = f"{path} does not fit {dataset.repo_id}: it was made for other episodes."
            raise TopawrError(cause, "Score the dataset again as it is now.")
        measurements[episode.index] = Measurement(
            f"{digest}-{episode.index}", episode.task, episode.length, frames[own].astype(np.int64),
            {kind: values[own]}, fps=episode.fps,
        )  # fmt: skip
    if not measurements:
        raise TopawrError(f"Every {column} in {path} is NaN.", "Score the dataset again.")
    spans = [(m.values[kind].min(), m.values[kind].max()) for m in measurements.values()]
    if kind == ESTIMATE and len(spans) > 1 and np.allclose(spans, (0, 1)):
        warn(f"{column} is scaled within each episode, so failures also reach 1 and episodes cannot be compared.")
    settings = Settings(FOREIGN, f"{path.stem}#{column}", digest, "", (), "", dataset.fps, None)
    return Labels(settings, kind, PREVIEW_HORIZON, measurements)


def _require_weights(path: Path, column: str, values: np.ndarray) -> None:
    if (values < 0).any() or np.isinf(values).any() or not (values > 0).any():
        raise TopawrError(
            f"The column {column} of {path} cannot be used as weights.",
            "Weights must be finite and 0 or more, and not all 0. If it holds progress, name it progress.",
        )


def _column(path: Path, table: pa.Table, wanted: str | None) -> str:
    names = [name for name in table.column_names if name not in KEYS]
    if wanted is not None and wanted not in names:
        raise unknown_choice(f"column of {path}", wanted, names)
    likely = [name for name in names if "progress" in name.lower()]
    likely = likely or [name for name in names if _WEIGHT.search(name)] or (names if len(names) == 1 else [])
    if not (wanted or likely):
        raise TopawrError(
            f"{path} has no column named progress or weight.", f"Add #COLUMN, one of: {', '.join(names)}."
        )
    return wanted or likely[0]
