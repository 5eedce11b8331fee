"""Fits labels to a dataset whose videos may not all be on this disk. Nothing is downloaded."""

from collections.abc import Sequence
from dataclasses import replace

from topawr.data.episode import Episode
from topawr.labels.file import Labels
from topawr.labels.match import Match, match
from topawr.labels.measurement import Measurement


def by_number(labels: Labels, episodes: Sequence[Episode]) -> dict[int, Measurement]:
    """It reads no video, and is right unless the dataset was edited after it was labelled."""
    lengths = {episode.index: episode.length for episode in episodes}
    return {index: found for index, found in labels.measurements.items() if lengths.get(index) == found.length}


def match_on_disk(labels: Labels, episodes: Sequence[Episode]) -> Match:
    """An episode is known by its video. If that is not here, it is taken by its number."""
    camera, matched = labels.settings.camera, match(labels, episodes)
    absent = [episode for episode in episodes if camera in episode.videos and not episode.videos[camera][0].is_file()]
    return replace(matched, measurements=by_number(labels, absent) | matched.measurements)
