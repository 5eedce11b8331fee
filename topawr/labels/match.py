"""Finds the episodes that labels belong to, in the dataset as it is now."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from topawr.data.episode import Episode
from topawr.data.video import Footage
from topawr.labels.file import Labels
from topawr.labels.measurement import Measurement
from topawr.support.errors import EpisodeError


@dataclass(frozen=True)
class Match:
    # By the number that each episode has now.
    measurements: dict[int, Measurement]
    footage: dict[int, Footage]
    # Episodes with no measurement, although the labels have one under their number: their video or task has changed.
    stale: list[int]


def match(labels: Labels, episodes: Iterable[Episode]) -> Match:
    """By video and task. An episode whose video cannot be read is in no part of the result.

    Another program's scores name no camera, and are matched by number.
    """
    camera, numbered = labels.settings.camera, labels.measurements
    if not camera:
        return Match({e.index: numbered[e.index] for e in episodes if e.index in numbered}, {}, [])
    measurements, footage, stale = {}, {}, []
    for episode in episodes:
        with suppress(EpisodeError):
            own = episode.footage(camera) if camera in episode.videos else None
            if own and (key := (own.fingerprint, labels.settings.task_of(episode.task))) in labels.by_key:
                # Episodes with the very same video, such as dark ones of one length, are told apart by number.
                same = [each for each in [numbered.get(episode.index)] if each and each.key == key]
                measurements[episode.index], footage[episode.index] = same[0] if same else labels.by_key[key], own
            elif episode.index in numbered:
                stale.append(episode.index)
    return Match(measurements, footage, stale)
