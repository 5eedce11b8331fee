"""Compares `meta/` with the files that are on the disk. Where they disagree, the files win or the episode is named."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from topawr.data import limits, parquet
from topawr.data.episode import Episode
from topawr.data.metadata import cameras_of
from topawr.data.video import MAX_LOST_FRAMES
from topawr.support.console import warn
from topawr.support.errors import EpisodeError

# How many episodes are looked at to correct info.json.
_SAMPLE = 5


def corrected_info(info: dict[str, Any], episodes: Sequence[Episode]) -> dict[str, Any]:
    """With the rate, the pictures' sizes and the number of joints that most of these episodes have."""
    usable = [episode for episode in episodes if not episode.fault]
    sample = [usable[n] for n in np.unique(np.linspace(0, len(usable) - 1, _SAMPLE).astype(int))] if usable else []
    features, fps = dict(info["features"]), _usual_in(sample, Episode.recorded_fps) or info["fps"]
    if fps != info["fps"]:
        _overrule(sample[0].root, f"{info['fps']:g} frames a second", f"{fps:g}")
    for key, feature in info["features"].items():
        stated = list(feature["shape"]) if isinstance(feature.get("shape"), list) else []
        if key in cameras_of(info):
            if size := _usual_in(sample, partial(Episode.picture_size, camera=key)):
                if stated and any(side not in stated for side in size):
                    _overrule(sample[0].root, f"{key} the shape {stated}", f"{size[1]}×{size[0]} pictures")
                features[key] = feature | {"shape": [*size, 3], "names": ["height", "width", "channels"]}
        elif feature.get("names") and len(stated) < 2 and (width := _usual_in(sample, partial(_width, key))):
            if stated and stated != [width]:
                _overrule(sample[0].root, f"{key} {stated[0]} values", str(width))
            features[key] = feature | {"shape": [width]}
    return info | {"fps": fps, "features": features}


def corrected_episodes(episodes: Sequence[Episode], version: str) -> list[Episode]:
    """With the data file, the length, the task and the first `index` that each really has."""
    sharers, lengths_in = Counter(episode.data for episode in episodes), cache(_lengths_in)
    result, shift = [], 0
    for listed in episodes:
        episode = replace(listed, start=listed.start + shift)
        if episode.data and not episode.fault:
            found = _rows_of(episode, episode.data, sharers[episode.data] > 1, lengths_in)
            if found != episode.length and version == "v3.0" and (moved := _found_elsewhere(episode, lengths_in)):
                episode = moved
            elif found == 0 and sharers[episode.data] > 1:
                cause = f"{episode.data} holds only other episodes' rows."
                episode = replace(episode, fault=EpisodeError(cause, "Merge or copy the dataset again."))
            elif found and found != episode.length and _videos_have(episode, found):
                _overrule(episode.root, f"episode {episode.index} {episode.length} frames", str(found))
                episode = replace(episode, length=found)
        shift += 0 if version == "v3.0" else episode.length - listed.length  # v3.0 states each start
        result.append(episode)
    return _without_overlaps(_as_in_their_rows(result))


def odd_ones(forms: Mapping[int, Mapping[str, str]]) -> dict[int, str]:
    """Why each episode whose form is not the usual one cannot go with the others. A form has a text for each trait."""
    usual = dict(_usual(tuple(form.items()) for form in forms.values()) or ())
    return {
        index: f"Its {trait} is {form[trait]}, not {usual[trait]} as in the other episodes. "
        "To use such episodes, choose only them."
        for index, form in forms.items()
        for trait in [trait for trait in form if form[trait] != usual[trait]][:1]
    }


def _usual[T: Hashable](values: Iterable[T]) -> T | None:
    """In a tie the later wins, since it is more likely what the rig has now."""
    return next((value for value, _ in Counter(reversed(list(values))).most_common(1)), None)


def _usual_in[T: Hashable](episodes: Sequence[Episode], measure: Callable[[Episode], T]) -> T | None:
    values = []
    for episode in episodes:
        with suppress(EpisodeError):  # it is named when it is used
            values.append(measure(episode))
    return _usual(values)


def _width(key: str, episode: Episode) -> int:
    cell = episode.table([key])[0][0].as_py()
    return len(cell) if isinstance(cell, list) and cell and isinstance(cell[0], int | float) else 0


def _lengths_in(root: Path, file: Path) -> dict[int, int] | None:
    with suppress(EpisodeError):
        return parquet.episode_lengths(limits.inside(root, file))
    return None


type _LengthsIn = Callable[[Path, Path], dict[int, int] | None]


def _rows_of(episode: Episode, file: Path, is_shared: bool, lengths_in: _LengthsIn) -> int | None:
    """None if the file cannot tell."""
    if not file.is_file():
        return None
    with suppress(EpisodeError):
        if not is_shared and parquet.row_count(limits.inside(episode.root, file)) == episode.length:
            return episode.length
    if (lengths := lengths_in(episode.root, file)) is None:
        return None
    return sum(lengths.values()) if len(lengths) == 1 and not is_shared else lengths.get(episode.index, 0)


def _found_elsewhere(episode: Episode, lengths_in: _LengthsIn) -> Episode | None:
    """Merging can leave wrong file numbers in meta/. LeRobot does not notice, since it reads all of data/."""
    files = parquet.files_in(episode.root / "data")
    holders = [file for file in files if (lengths_in(episode.root, file) or {}).get(episode.index) == episode.length]
    if len(holders) != 1:
        return None
    videos = {key: (holders[0] if file == episode.data else file, at) for key, (file, at) in episode.videos.items()}
    return replace(episode, data=holders[0], videos=videos)


def _videos_have(episode: Episode, frames: int) -> bool:
    """Whether they side with the data file against meta/."""
    counts = []
    for camera, (file, _) in episode.videos.items():
        with suppress(EpisodeError):
            counts.append(frames if file == episode.data else episode.video_length(camera))
    return bool(counts) and all(abs(n - frames) < min(MAX_LOST_FRAMES + 1, abs(n - episode.length)) for n in counts)


def _as_in_their_rows(episodes: list[Episode]) -> list[Episode]:
    """LeRobot takes a frame's task and its `index` from its row, so all that we write must too."""
    tasks, spans = {}, {}
    for episode in episodes:
        if (texts := episode.frame_tasks()) and episode.task not in texts:
            tasks[episode.index] = texts[0]
        numbers = episode.counter("index")
        if numbers is not None and 0 <= numbers[0] < 2**53 and (np.diff(numbers) == 1).all():
            spans[episode.index] = int(numbers[0]), int(numbers[-1])
    if changed := next((episode for episode in episodes if episode.task and episode.index in tasks), None):
        _overrule(changed.root, f"episode {changed.index} the task '{changed.task}'", f"'{tasks[changed.index]}'")
    # Some home-made writers count from 0 in every episode.
    is_shared = any(first <= last for (_, last), (first, _) in pairwise(sorted(spans.values())))
    starts = {} if is_shared else {index: first for index, (first, _) in spans.items()}
    episodes = [replace(x, task=tasks[x.index], listed_task=x.task) if x.index in tasks else x for x in episodes]
    return [replace(episode, start=starts.get(episode.index, episode.start)) for episode in episodes]


def _without_overlaps(episodes: list[Episode]) -> list[Episode]:
    """Of two episodes that claim the same part of a video one is wrong, and nothing says which."""
    spans, faults = defaultdict(list), {episode.index: dict(episode.video_faults) for episode in episodes}
    for episode in (episode for episode in episodes if not episode.fault):
        for camera, (file, start) in episode.videos.items():
            if file != episode.data and camera not in episode.video_faults:
                end = min(start + episode.length / episode.fps, episode.ends.get(camera, np.inf))
                spans[camera, file].append((start, end - (MAX_LOST_FRAMES + 0.5) / episode.fps, episode.index))
    for (camera, file), claims in spans.items():
        for (_, end, one), (start, _, other) in pairwise(sorted(claims)):
            if start < end:
                cause = f"meta/ gives episodes {one} and {other} the same part of {file}."
                faults[one][camera] = faults[other][camera] = EpisodeError(cause, "Merge or copy the dataset again.")
    return [replace(episode, video_faults=faults[episode.index]) for episode in episodes]


@cache
def _overrule(root: Path, stated: str, found: str) -> None:
    """Said once, although a command may look twice."""
    warn(f"{root / 'meta'} gives {stated}, but the files have {found}. topawr goes by the files.")
