"""How episodes ended, where someone has said so: 1 is success, 0 failure, and between them partial success."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from topawr.data.dataset import Dataset
from topawr.data.outcome_words import EPISODE_SUCCESS, HEADINGS, WORDS, outcome_if_any, parse_outcome
from topawr.support.console import note
from topawr.support.errors import EpisodeError, TopawrError
from topawr.support.texts import keyword, read_table

# A CSV, or outcomes by episode.
type Given = Path | Mapping[Any, Any]

# The columns of our own rollouts. Both are 0 until an episode's last frame. The reward is the partial credit.
SUCCESS, REWARD = "next.success", "next.reward"


def are_our_rollouts(dataset: Dataset) -> bool:
    return dataset.features.get(SUCCESS, {}).get("names") == ["success"]


def known_outcomes(dataset: Dataset, given: Given | None = None) -> dict[int, float]:
    """Those that were given; else the dataset's own, if it is a set of rollouts or of labelled videos."""
    if given:
        return _listed(dataset, given)
    outcomes = {episode.index: episode.outcome for episode in dataset.episodes if episode.outcome is not None}
    columns = [key for key in (SUCCESS, REWARD) if key in dataset.features] if SUCCESS in dataset.features else []
    columns = columns or [key for key in dataset.features if key == EPISODE_SUCCESS]
    recorded = {}
    for episode in dataset.episodes if columns else ():
        with suppress(EpisodeError, ValueError, TypeError, KeyError):  # not downloaded, or not in our form
            table = episode.table(columns)
            success, *credit = (_highest(table[key].to_pylist()) for key in columns)
            recorded[episode.index] = 1.0 if success > 0 else next((x for x in credit if 0 < x < 1), 0.0)
    # Other programs declare the column and never set it.
    return outcomes | (recorded if are_our_rollouts(dataset) or 1.0 in recorded.values() else {})


def _highest(column: list[Any]) -> float:
    values = np.unique(column)
    return max(WORDS[keyword(word)] for word in values if word) if values.dtype.kind == "U" else float(values.max())


def _listed(dataset: Dataset, given: Given) -> dict[int, float]:
    videos = {
        path.relative_to(dataset.root).as_posix(): episode.index
        for episode in dataset.episodes
        if episode.data is None
        for path, _ in episode.videos.values()
    }
    numbers = {float(episode.index): episode.index for episode in dataset.episodes}
    outcomes: dict[int, float] = {}
    for where, name, text in _rows(given):
        index = videos.get(name.replace("\\", "/"))
        with suppress(ValueError):  # a spreadsheet may save 3 as 3.0
            index = numbers.get(float(name.replace(",", ".")), index)
        if index is None and isinstance(given, Path) and _is_remark(name, text):
            note(f"{where} names no episode and no outcome, so it is taken for a remark.")
            continue
        if index is None:
            raise TopawrError(
                f"{where}: {dataset.repo_id} has no episode '{name}'.",
                "Give each outcome its episode's number. Episodes count from 0.",
            )
        outcome = parse_outcome(text, where)
        if outcome is not None and outcomes.setdefault(index, outcome) != outcome:
            raise TopawrError(f"{where}: episode {name} already has another outcome.", "Keep one row for it.")
    if not outcomes:
        source = given if isinstance(given, Path) else "outcomes"
        raise TopawrError(f"{source} holds no outcome.", "Add rows like: 3,success")
    return outcomes


def _rows(given: Given) -> Iterator[tuple[str, str, str]]:
    """Where each row is, its episode and its outcome."""
    if isinstance(given, Path):
        columns = {"episode": ("episode_index", "episode_id", "video", "file"), "outcome": HEADINGS}
        for line, row in read_table(given, columns, list(columns)):
            yield f"{given}, line {line}", row["episode"], row["outcome"]
    else:
        yield from ((f"outcomes[{key!r}]", str(key), str(value)) for key, value in given.items())


def _is_remark(name: str, outcome: str) -> bool:
    """Not so "3 failure", whose separator is wrong, or an outcome that has lost its episode."""
    return not name[:1].isdigit() and outcome_if_any(outcome) is None
