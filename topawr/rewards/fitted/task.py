"""The fitted model of one task: from an episode's track to its progress."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from topawr.labels.measurement import SURE, Key
from topawr.labels.readings import REVERSED, mean_confidence
from topawr.rewards.fitted.alignment import FINISHES, Aligner, Course, Observed, first_courses
from topawr.rewards.fitted.ending import Arrival, Ending
from topawr.rewards.fitted.failure import Failure, find_failure
from topawr.rewards.fitted.milestones import Milestones, Sighting, at_passings, median, passings
from topawr.rewards.fitted.motion import Pace
from topawr.rewards.fitted.stages import lift, random_waves
from topawr.rewards.fitted.views import JOINTS, Floats, Views
from topawr.rewards.fitting import Track

_FOLDS, _ROUNDS = 10, 3
_MILESTONE_STAGES = 20
# With this many episodes that are known or hinted to succeed, the first milestones come from those alone.
_TEACHERS = 5
# Movement's own share of progress. With it, work always earns more than idling, also where the stage stays the same.
_MOVEMENT_SHARE = 0.15
# As shares of the usual confidence. An episode below the first, which gets above the second when played backwards,
# undoes the whole task: say, a recording of putting things back.
_STRANGE, _FAMILIAR = 0.6, 0.8
# The way home is at most this last share of the task, and ends this near the start, against the furthest pose.
_LONGEST_WAY_HOME, _HOME = 0.2, 0.35
# Below this mean confidence, the stages cannot tell whether an episode has finished.
SURE_OF_TASK = 0.7


@dataclass(frozen=True)
class Scored:
    # At each anchor, from 0 to 1.
    progress: Floats
    confidence: Floats
    # The chance that the scene did not change as it should.
    failure: float
    # Only for a task that is judged by its ending.
    arrival: Arrival | None = None


@dataclass(frozen=True)
class TaskModel:
    # The fold of each episode that it learned from, by its name.
    folds: dict[str, int]
    views: Views
    motion: Pace
    # By view.
    waves: dict[str, Floats]
    aligner: Aligner
    # By camera.
    milestones: dict[str, Milestones]
    # The position at which the work is done, and only the way home is left.
    done: float
    # The mean over its episodes, each scored without itself.
    confidence: float
    # By camera, if that confidence is low.
    endings: dict[str, Ending] = field(default_factory=dict)

    @classmethod
    def fit(
        cls, tracks: Sequence[Track], outcomes: Mapping[Key, float], hinted: set[Key], seed: int, one_task: bool
    ) -> Self:
        """`hinted` are the episodes that probably succeed. Only the episodes of `one_task` share milestones."""
        rng, views = np.random.default_rng(seed), Views.fit(tracks)
        folds = dict(zip((x.key[0] for x in tracks), (rng.permutation(len(tracks)) % _FOLDS).tolist(), strict=True))
        points = [views(track) for track in tracks]
        motion = Pace.fit(points, [track.times for track in tracks])
        sizes = {view: vectors.shape[1] for by_view in points for view, vectors in by_view.items()}
        waves = {view: random_waves(size, 2 if view == JOINTS else 1, rng) for view, size in sizes.items()}
        episodes = [_observe(x, seen, motion, waves, folds[x.key[0]]) for x, seen in zip(tracks, points, strict=True)]

        known = np.array([outcomes.get(track.key, np.nan) for track in tracks])
        succeeded, failed = known == 1, known < 1
        likely = succeeded | (~failed & np.array([track.key in hinted for track in tracks]))
        teaches = likely if likely.sum() >= _TEACHERS else ~failed
        trust = np.where(failed, 0, np.where(teaches, 1, 0.3))
        courses, duration = first_courses(episodes)
        if teaches.any():
            duration = first_courses([x for x, is_teacher in zip(episodes, teaches, strict=True) if is_teacher])[1]
        model = cls(folds, views, motion, waves, Aligner(duration, {}, np.empty(0), {}), {}, 1.0, 0.0)
        for number in range(_ROUNDS):
            model = replace(model, aligner=Aligner.fit(episodes, courses, trust.tolist(), duration, _FOLDS))
            courses = [
                model.aligner(x, 0.999 if is_success else FINISHES)
                for x, is_success in zip(episodes, succeeded, strict=True)
            ]
            if one_task and number >= _ROUNDS - 2:
                model = replace(model, milestones=model._milestones(tracks, courses, teaches, failed))
                sound = np.array([1 - model._failure(*pair).chance for pair in zip(tracks, courses, strict=True)])
                through = np.array([course.is_through for course in courses])
                teaches = succeeded | (~failed & through & (sound > 0.5))
                trust = np.where(np.isnan(known), sound**2, succeeded)
        confidence = float(np.mean([mean_confidence(course.confidence) for course in courses]))
        model = replace(model, done=model._done(points, courses), confidence=confidence)
        if not one_task or confidence >= SURE_OF_TASK:
            return model
        return replace(
            model, endings=model._endings([x for x, has_failed in zip(tracks, failed, strict=True) if not has_failed])
        )

    def __call__(self, track: Track) -> Scored:
        """By the models that did not learn from its episode."""
        episode = self._observed(track)
        course = self.aligner.closely(episode, self.confidence)
        if course.confidence.mean() < _STRANGE * self.confidence:
            backwards = self.aligner(self._observed(track.control(REVERSED)))
            if backwards.is_through and backwards.confidence.mean() >= max(_FAMILIAR * self.confidence, SURE):
                return Scored(backwards.positions[::-1], backwards.confidence[::-1], 0.0)
        travel = (episode.effort * (2 * course.working - 1)).cumsum()
        scale = (course.positions[-1] + 0.05) / (max(travel[-1], 0) + 0.05 * self.aligner.duration)
        stage, moved = np.minimum(course.positions / self.done, 1), np.clip(scale * travel, 0, 1)
        progress = (1 - _MOVEMENT_SHARE) * stage + _MOVEMENT_SHARE * moved
        if arrival := self._arrival(track):
            return Scored(arrival.applied(progress, episode.effort), course.confidence, arrival.missed, arrival)
        failure = self._failure(track, course)
        return Scored(failure.applied(progress, self.aligner.duration), course.confidence, failure.chance)

    def _observed(self, track: Track) -> Observed:
        return _observe(track, self.views(track), self.motion, self.waves, self.folds.get(track.key[0], _FOLDS))

    @property
    def _stages(self) -> int:
        return max(_MILESTONE_STAGES, len(self.aligner.retracing))

    def _milestones(
        self, tracks: Sequence[Track], courses: Sequence[Course], teaches: np.ndarray, failed: np.ndarray
    ) -> dict[str, Milestones]:
        found = {}
        for camera in self.views.cameras:
            sightings = [
                Sighting(self.folds[x.key[0]], x.pictures[camera], passings(course.positions, self._stages), *known)
                for x, course, *known in zip(tracks, courses, teaches, failed, strict=True)
                if camera in x.pictures
            ]
            if milestones := Milestones.fit(sightings):
                found[camera] = milestones
        return found

    def _failure(self, track: Track, course: Course) -> Failure:
        times, fold = passings(course.positions, self._stages), self.folds.get(track.key[0])
        cameras = [camera for camera in self.milestones if camera in track.pictures]
        missed = [self.milestones[camera].missed(track.pictures[camera], times, fold) for camera in cameras]
        return find_failure(np.array(missed).reshape(-1, len(times)), times, course)

    def _endings(self, tracks: Sequence[Track]) -> dict[str, Ending]:
        found = {}
        for camera in self.views.cameras:
            filmed = [x for x in tracks if camera in x.pictures]
            if ending := Ending.fit([x.pictures[camera] for x in filmed], [self.folds[x.key[0]] for x in filmed]):
                found[camera] = ending
        return found

    def _arrival(self, track: Track) -> Arrival | None:
        """By the camera that sees it get furthest, since the arm may hide the object from another."""
        cameras, fold = [x for x in self.endings if x in track.pictures], self.folds.get(track.key[0])
        arrivals = [found for camera in cameras if (found := self.endings[camera](track.pictures[camera], fold))]
        return min(arrivals, key=lambda arrival: (arrival.missed, -arrival.share), default=None)

    def _done(self, points: Sequence[Mapping[str, Floats]], courses: Sequence[Course]) -> float:
        """If the arm usually ends where it began: the position from which it only comes nearer to that pose."""
        if JOINTS not in self.motion.scales:
            return 1.0
        poses, stages = [by_view[JOINTS] * self.motion.scales[JOINTS] for by_view in points], self._stages
        offsets = [at_passings(x, passings(course.positions, stages)) for x, course in zip(poses, courses, strict=True)]
        away = np.nan_to_num(median(np.linalg.norm(offsets, axis=2)))
        if np.median([np.linalg.norm(x[-1] - x[0]) for x in poses]) >= _HOME * away.max():
            return 1.0
        leaving = np.flatnonzero(np.diff(away, prepend=0) > 0.02 * away.max())
        return max(float(leaving[-1] + 0.7) / stages, 1 - _LONGEST_WAY_HOME)


def _observe(
    track: Track, points: Mapping[str, Floats], motion: Pace, waves: Mapping[str, Floats], fold: int
) -> Observed:
    seconds, effort = np.diff(track.times, prepend=track.times[0]), motion.effort(points, track.times)
    lifted = {view: lift(vectors, waves[view]) for view, vectors in points.items()}
    return Observed(fold, lifted, seconds, effort, motion.retracing(points, np.minimum(effort / (seconds + 1e-9), 1)))
