"""A mark as it is stored: with all that is needed to know its episode again after the dataset was edited."""

import base64
import hashlib
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from topawr.data.choose import choose_camera
from topawr.data.dataset import Dataset
from topawr.data.episode import Episode
from topawr.data.joints import joint_features, read_joints
from topawr.labels.marks import Mark
from topawr.support.errors import EpisodeError, TopawrError

_JOINTS = "joints"


@dataclass(frozen=True)
class Fingerprint:
    # "joints", or a camera. The joints survive a new encoding of the videos, and a video survives new units.
    of: str
    digest: str
    # How many episodes had this very digest, and which of them this one is, from 0.
    copies: int = 1
    copy: int = 0


@dataclass(frozen=True)
class MarkedEpisode:
    # Its number and its frames, as they were then.
    episode: int
    length: int
    fingerprints: tuple[Fingerprint, ...]
    mark: Mark
    # Version 1 lacks these: its rate; a hash of the joints in each frame; and every episode's number and length.
    fps: float | None = None
    frames: str = ""
    lengths: str = ""

    def __post_init__(self) -> None:
        if not self.mark.fits(self.length):
            raise ValueError(f"a stretch of episode {self.episode} is not within its {self.length} frames")
        if not all(0 <= fingerprint.copy < fingerprint.copies for fingerprint in self.fingerprints):
            raise ValueError(f"a fingerprint of episode {self.episode} has no such copy")

    @cached_property
    def frame_hashes(self) -> list[int]:
        return _unpacked(self.frames)

    @cached_property
    def all_lengths(self) -> dict[int, int]:
        numbers = _unpacked(self.lengths)
        return dict(zip(numbers[::2], numbers[1::2], strict=True))


class Identities:
    """What tells a dataset's episodes apart. Each file is read once, and only when it is needed."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self._by_length: dict[int, list[Episode]] = defaultdict(list)
        for episode in dataset.episodes:
            self._by_length[episode.length].append(episode)
        self._digests: dict[tuple[int, str], str | None] = {}
        self._frame_hashes: dict[int, list[int]] = {}

    def marked(self, episode: Episode, mark: Mark, hasty: bool) -> MarkedEpisode:
        """To count its copies, all episodes of its length are read. With `hasty`, only those read so far count."""
        if self._camera:
            self.dataset.fetch_videos([episode], self._camera)
        fingerprints = tuple(self._fingerprints(episode, hasty))
        return self.renewed(MarkedEpisode(episode.index, episode.length, fingerprints, mark), episode)

    def renewed(self, marked: MarkedEpisode, episode: Episode) -> MarkedEpisode:
        """As of now, for an episode that has not changed."""
        frames = _packed(self.frame_hashes(episode))
        return replace(marked, episode=episode.index, fps=episode.fps, frames=frames, lengths=self._lengths)

    def unchanged(self, marked: MarkedEpisode) -> Episode | None:
        """None also if it had exact copies, and one of them is gone: nothing says which."""
        peers = self._by_length.get(marked.length, [])
        same_number = [episode for episode in peers if episode.index == marked.episode]
        if not marked.fingerprints:  # it could not be read then, and is known by its number while that lasts
            return next((episode for episode in same_number if not any(self._fingerprints(episode, True))), None)
        for fingerprint in sorted(marked.fingerprints, key=lambda fingerprint: fingerprint.copies):
            unmoved = self.having(same_number, fingerprint) if fingerprint.copies == 1 else []
            if len(found := unmoved or self.having(peers, fingerprint)) >= fingerprint.copies:
                return found[fingerprint.copy]
        return None

    def having(self, episodes: Iterable[Episode], fingerprint: Fingerprint) -> list[Episode]:
        return [episode for episode in episodes if self._digest(episode, fingerprint.of) == fingerprint.digest]

    def frame_hashes(self, episode: Episode) -> list[int]:
        """Empty without joints."""
        self._digest(episode, _JOINTS)
        return self._frame_hashes.get(episode.index, [])

    def read_ahead(self, episode: Episode) -> None:
        """Reads what it takes to count the copies of an episode of its length."""
        if len(self._by_length[episode.length]) > 1 and not self._digest(episode, _JOINTS) and self._camera:
            self._digest(episode, self._camera)

    def _fingerprints(self, episode: Episode, hasty: bool) -> Iterator[Fingerprint]:
        peers = self._by_length[episode.length]
        for of in filter(None, (_JOINTS, self._camera)):
            if digest := self._digest(episode, of):
                peers = [peer for peer in peers if not hasty or (peer.index, of) in self._digests]
                peers = self.having(peers, Fingerprint(of, digest))  # so that few videos are read
                yield Fingerprint(of, digest, len(peers), peers.index(episode))

    def _digest(self, episode: Episode, of: str) -> str | None:
        if (key := (episode.index, of)) not in self._digests:
            digest = None
            with suppress(EpisodeError):
                if of in episode.videos:
                    digest = episode.footage(of).fingerprint
                elif of == _JOINTS and joint_features(self.dataset):
                    self.dataset.fetch([episode.data])
                    joints = read_joints(self.dataset, episode)
                    digest = hashlib.sha256(joints.tobytes()).hexdigest()[:20]
                    self._frame_hashes[episode.index] = [zlib.crc32(row.tobytes()) for row in joints]
            self._digests[key] = digest
        return self._digests[key]

    @cached_property
    def _camera(self) -> str | None:
        with suppress(TopawrError):
            return choose_camera(self.dataset, None)
        return None

    @cached_property
    def _lengths(self) -> str:
        return _packed([(episode.index, episode.length) for episode in self.dataset.episodes])


def _packed(numbers: ArrayLike) -> str:
    content = np.asarray(numbers, "<u4").tobytes()
    return base64.b64encode(zlib.compress(content, 1)).decode() if content else ""


def _unpacked(text: str) -> list[int]:
    try:
        return np.frombuffer(zlib.decompress(base64.b64decode(text)), "<u4").tolist() if text else []
    except (ValueError, zlib.error) as error:
        cause = "A file of marks is damaged: the frames or the lengths of an episode cannot be read."
        raise TopawrError(cause, "Restore marks.json, or move it away and mark the episodes again.") from error
