"""Where the object began in each demonstration, on the picture of the camera that shows it best."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from topawr.checks import views
from topawr.data.choose import is_on_the_arm
from topawr.data.episode import Episode
from topawr.diagnosis.objects import WIDTH, ObjectFinder, Place
from topawr.support.errors import EpisodeError

# A picture is of another view if it fits the usual one less than this share as well as most do.
_SAME_VIEW = 0.5
# Training shifts its pictures by up to this share of their width. A camera that is further off has moved.
_MOVED = 0.06


@dataclass
class Stills:
    """Small pictures of episodes' first and last frames. Each is decoded once."""

    _read: dict[tuple[Path, str], NDArray] = field(default_factory=dict)

    def of(self, episode: Episode, camera: str) -> NDArray | None:
        """(2, height, width, 3). None if the video is not on this disk, or is damaged."""
        with suppress(EpisodeError, KeyError):
            footage = episode.footage(camera)
            if (key := (footage.path, footage.fingerprint)) not in self._read:
                self._read[key] = footage.read([0, len(footage) - 1], shrink=small)
            return self._read[key]
        return None


@dataclass(frozen=True)
class Starts:
    camera: str
    episodes: list[Episode]
    # The first picture of each.
    firsts: list[NDArray]
    # None if the object cannot be found.
    finder: ObjectFinder | None

    @classmethod
    def of(cls, episodes: Sequence[Episode], cameras: Iterable[str], stills: Stills | None = None) -> "Starts | None":
        """None if no camera has pictures. A camera on the arm serves only where no other shows the object."""
        stills, found = stills or Stills(), list[Starts]()
        for camera in sorted(cameras, key=is_on_the_arm):
            if is_on_the_arm(camera) and any(starts.finder for starts in found):
                break
            pairs = [(episode, ends) for episode in episodes if (ends := stills.of(episode, camera)) is not None]
            pairs = [(episode, ends) for episode, ends in pairs if ends.shape == pairs[0][1].shape]
            if pairs:
                firsts, lasts = ([ends[end] for _, ends in pairs] for end in (0, 1))
                found.append(cls(camera, [episode for episode, _ in pairs], firsts, ObjectFinder.fit(firsts, lasts)))
        return max(found, key=lambda starts: starts.finder.agreement if starts.finder else 0, default=None)

    @cached_property
    def places(self) -> list[Place | None]:
        """For each of `episodes`: in its own picture."""
        return [self.find(first) for first in self.firsts]

    @cached_property
    def mapped(self) -> NDArray[np.float64]:
        """(count, 2): the places in the usual view. An episode with another view says nothing of this one."""
        pairs = zip(self.places, self.firsts, strict=True)
        return np.reshape([x for x, first in pairs if x is not None and self.has_usual_view(first)], (-1, 2))

    @cached_property
    def usual(self) -> NDArray[np.uint8]:
        """The median picture, from which the object is gone."""
        return np.median(self.firsts, axis=0).astype(np.uint8)

    def find(self, picture: NDArray) -> Place | None:
        return self.finder.find(picture) if self.finder and picture.shape == self.usual.shape else None

    def has_usual_view(self, picture: NDArray) -> bool:
        return self._fit(picture).shifted >= _SAME_VIEW * self._usual_fit

    def has_moved(self, pictures: Sequence[NDArray]) -> bool:
        """Whether the camera stood elsewhere for most of these first pictures than for the demonstrations."""

        def is_elsewhere(picture: NDArray) -> bool:
            return not self.has_usual_view(picture) or self._fit(picture).shift > _MOVED

        # The view of a camera on the arm differs every time.
        is_steady = not is_on_the_arm(self.camera) and np.mean([is_elsewhere(x) for x in self.firsts]) < 1 / 3
        return bool(is_steady and np.mean([is_elsewhere(picture) for picture in pictures]) > 2 / 3)

    def _fit(self, picture: NDArray) -> views.Overlay:
        return views.overlay(_edges(picture), _edges(self.usual))

    @cached_property
    def _usual_fit(self) -> float:
        return float(np.median([self._fit(first).shifted for first in self.firsts]))


def small(picture: NDArray) -> NDArray:
    height = max(1, round(WIDTH * picture.shape[0] / picture.shape[1]))
    return cv2.resize(np.ascontiguousarray(picture), (WIDTH, height), interpolation=cv2.INTER_AREA)


def _edges(picture: NDArray) -> views.Edges:
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    return views.edges_of(cv2.resize(grey, views.SIZE[::-1], interpolation=cv2.INTER_AREA))
