"""Follows marks into a dataset that was edited. A mark fits an episode, is a misfit, or its episode was deleted."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import Path

import numpy as np

from topawr.data.episode import Episode
from topawr.labels.file import find_labels, read_labels
from topawr.labels.marked_episode import Identities, MarkedEpisode
from topawr.labels.marks import Mark
from topawr.labels.measurement import Measurement
from topawr.support.errors import TopawrError

# Any two episodes may share a pose or two, such as the one at rest.
_FEWEST_POSES = 5
# Where little is known of how the dataset was, an episode that is shorter by more frames than this is another one.
_FEW_FRAMES = 10


@dataclass(frozen=True)
class Placed:
    stored: MarkedEpisode
    # The episode that it fits; or those that it may be about; or none, if its episode was deleted.
    episodes: Sequence[Episode] = ()
    # In the frames that the episode has now. None unless it fits.
    mark: Mark | None = None
    is_unchanged: bool = False


class Following:
    """Of one file's marks. `label_file` tells how the dataset was, if the marks are too old to say."""

    def __init__(self, stored: Sequence[MarkedEpisode], identities: Identities, label_file: Path | None) -> None:
        self._stored, self._identities, self._label_file = stored, identities, label_file
        self._lengths = {episode.index: episode.length for episode in identities.dataset.episodes}
        self._unchanged = [identities.unchanged(marked) for marked in stored]
        taken = {episode.index for episode in self._unchanged if episode}
        self._free = {episode.index: episode for episode in identities.dataset.episodes if episode.index not in taken}

    def placed(self) -> list[Placed]:
        return [
            Placed(marked, [episode], marked.mark, is_unchanged=True) if episode else self._followed(marked)
            for marked, episode in zip(self._stored, self._unchanged, strict=True)
        ]

    def _followed(self, marked: MarkedEpisode) -> Placed:
        here, copies = self._free.get(marked.episode), self._copies(marked)
        is_numbered_alike = marked.all_lengths.keys() == self._lengths.keys()
        if here and is_numbered_alike and (here in copies or self._shares_frames(marked, here)):
            return Placed(marked, [here], self._moved(marked, here))
        if copies and marked.mark.is_bad:
            # The mark may only have meant that it repeats another. Then it is the later copy that has it, and goes.
            return Placed(marked, copies if marked.fingerprints[-1].copy == 0 else ())
        if alike := copies or self._parts(marked):
            is_sure = len(alike) == 1 and not (marked.mark.is_bad and self._was_there(marked, alike[0]))
            return Placed(marked, alike, self._moved(marked, alike[0]) if is_sure else None)
        return Placed(marked, [here] if here and self._was_edited_in_place(marked, here) else ())

    def _copies(self, marked: MarkedEpisode) -> list[Episode]:
        """Those that are left of the exact copies that it had."""
        if not marked.fingerprints or marked.fingerprints[-1].copies == 1:
            return []
        peers = [episode for episode in self._free.values() if episode.length == marked.length]
        return self._identities.having(peers, marked.fingerprints[-1])

    def _parts(self, marked: MarkedEpisode) -> list[Episode]:
        """What it was trimmed to, or split into. If they are more than it had, the joints tell no episodes apart."""
        others = [x for x in self._free.values() if x.length < marked.length or x.index == marked.episode]
        parts = [other for other in others if other.length != marked.length and self._shares_frames(marked, other)]
        return parts if sum(part.length for part in parts) <= marked.length else []

    def _was_there(self, marked: MarkedEpisode, part: Episode) -> bool:
        """Whether it may have been an episode of its own already: a trimmed copy, beside the one that was marked."""
        deleted = max(0, len(marked.all_lengths) - len(self._lengths))
        return any(marked.all_lengths.get(part.index + shift) == part.length for shift in range(deleted + 1))

    def _shares_frames(self, marked: MarkedEpisode, episode: Episode) -> bool:
        if not marked.frames:
            return False
        then, now = set(marked.frame_hashes), set(self._identities.frame_hashes(episode))
        return len(then & now) >= max(_FEWEST_POSES, min(len(then), len(now)) / 2)

    def _moved(self, marked: MarkedEpisode, episode: Episode) -> Mark:
        """Its stretches go with their frames."""
        if not self._shares_frames(marked, episode):  # an exact copy
            return marked.mark
        matcher = SequenceMatcher(None, marked.frame_hashes, self._identities.frame_hashes(episode), autojunk=False)
        pairs = [(then + n, now + n) for then, now, count in matcher.get_matching_blocks() for n in range(count)]
        then, now = np.transpose(pairs)
        sources = np.interp(np.arange(episode.length), now, then)
        return marked.mark.moved(sources, marked.fps or episode.fps, episode.fps)

    def _was_edited_in_place(self, marked: MarkedEpisode, here: Episode) -> bool:
        """After a deletion the later episodes move up, so some number is missing, or has a longer episode."""
        lengths = marked.all_lengths or self._labelled_lengths(marked)
        if not lengths:
            pairs = zip(self._stored, self._unchanged, strict=True)
            is_renumbered = any(episode and episode.index != other.episode for other, episode in pairs)
            if is_renumbered or marked.length - here.length > _FEW_FRAMES:
                return False
            lengths = {other.episode: other.length for other in self._stored}
        if any(self._lengths.get(index, np.inf) > length for index, length in lengths.items()):
            return False
        return here.length < marked.length or len(set(lengths.values())) > 1

    def _labelled_lengths(self, marked: MarkedEpisode) -> dict[int, int]:
        """Empty unless the labels have the episode as it was marked."""
        measurement = self._measurements.get(marked.episode)
        if measurement and measurement.fingerprint in (fingerprint.digest for fingerprint in marked.fingerprints):
            return {index: other.length for index, other in self._measurements.items()}
        return {}

    @cached_property
    def _measurements(self) -> Mapping[int, Measurement]:
        with suppress(TopawrError):  # they are not made yet, or whoever needs them will say what is wrong
            if path := self._label_file or find_labels(self._identities.dataset):
                return read_labels(path).measurements
        return {}
