"""Graph progress, after PRIME (arXiv 2610.23769): the shortest way to a good ending, through the other episodes.

This file reads the episodes and picks the good endings. `graph_distance` finds the ways.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from topawr.data.dataset import Dataset
from topawr.data.demos import STATE, load_demos
from topawr.labels.measurement import DISTANCE, Key
from topawr.rewards.fitting import Learner, Track, Tracks
from topawr.rewards.method import Estimate
from topawr.rewards.models import Request
from topawr.rewards.published import patches
from topawr.rewards.published.graph_distance import GOAL_SHARE, Graph, look_gap, looks_of
from topawr.rewards.reward import Clip
from topawr.rewards.sampling import sample_frames
from topawr.support.arrays import Array
from topawr.support.console import progress_bar, warn
from topawr.support.errors import EpisodeError, TopawrError

# Raised when the distances change, so that labels from before and after are not taken to share a scale.
_VERSION = 2
_FEW_EPISODES = 10
_REFERENCE_ENDINGS = 150
# A goal's joints cover at least this share of the usual range.
_LEAST_REACH = 0.4


@dataclass(frozen=True)
class GraphModel:
    # By task. A task with no goal has none.
    graphs: dict[str, Graph]
    goals: list[Key]
    scope: str

    def measure(self, track: Track) -> Estimate:
        graph = self.graphs.get(track.key[1])
        return Estimate(graph.distances(track) if graph else np.zeros(len(track.anchors)))


class GraphReward(Learner[GraphModel]):
    name, progress_from, fps = "graph", DISTANCE, 4.0

    def __init__(self, device: str | None = None) -> None:
        super().__init__()
        self._encode = patches.PatchEncoder(device)

    @property
    def encoder(self) -> tuple[str, str]:
        return patches.MODEL, self._encode.revision

    @property
    def goals(self) -> list[Key]:
        return self.learned.goals

    def tracks(self, dataset: Dataset, clips: Sequence[Clip]) -> Tracks:
        if STATE not in dataset.features:
            raise TopawrError(f"{dataset.repo_id} has no '{STATE}' for the graph.", "Use --reward fitted.")
        demos, reasons = load_demos(dataset, [clip.episode for clip in clips], [STATE])
        by_index = {clip.index: clip for clip in clips}
        tracks: Tracks = dict(reasons)
        with progress_bar("Encoding frames", max(1, len(demos))) as advance:
            for demo in demos:
                clip = by_index[demo.episode.index]
                anchors = sample_frames(clip.footage.times, self.fps, len(clip.footage))
                try:
                    pictures = {clip.cameras[0]: self._encode(clip.footage, anchors)}
                    times, joints = clip.footage.times[anchors], demo.columns[STATE][anchors]
                    tracks[clip.index] = Track(clip.key, times, anchors, joints, pictures)
                except EpisodeError as error:
                    tracks[clip.index] = error.one_line
                advance(1)
        return tracks

    def learn(
        self, tracks: Sequence[Track], outcomes: Mapping[Key, float], hints: Mapping[Key, float], seed: int
    ) -> GraphModel:
        """One graph for each task. Nothing in it is random."""
        graphs, goals = {}, []
        for task in dict.fromkeys(track.key[1] for track in tracks):
            peers = sorted((track for track in tracks if track.key[1] == task), key=lambda track: track.key)
            if len(peers) < _FEW_EPISODES:
                warn(f"The graph learns from other episodes of a task, and '{task}' has only {len(peers)}.")
            if len({track.joints.shape[1] for track in peers}) > 1:
                raise TopawrError(f"The episodes of '{task}' differ in their number of joints.", "Label them apart.")
            if chosen := _goals(peers, outcomes, hints):
                graphs[task] = Graph(peers, chosen)
                goals += chosen
            else:
                warn(
                    f"No episode of '{task}' succeeded, so the graph has no goal. Add a dataset with successes: --with."
                )
        learned = _VERSION, sorted(track.key for track in tracks), sorted(goals)
        return GraphModel(graphs, goals, hashlib.sha256(repr(learned).encode()).hexdigest()[:16])


def make(request: Request) -> GraphReward:
    return GraphReward(request.models.options.device)


def _goals(tracks: Sequence[Track], outcomes: Mapping[Key, float], hints: Mapping[Key, float]) -> list[Key]:
    """The known successes, never a known failure, and a third of the rest: those with the best hints, or that agree.

    If only successes are known, the user has named the goals, and no more are added.
    """
    successes = [track for track in tracks if outcomes.get(track.key) == 1]
    failures = [track for track in tracks if outcomes.get(track.key, 1) < 1]
    if successes and not failures:
        return [track.key for track in successes]
    # Episodes in which the arm hardly left its start also end alike, and would make the start a goal.
    least = _LEAST_REACH * np.quantile([_reach(track) for track in tracks], 0.75)
    rest = [track for track in tracks if track.key not in outcomes and _reach(track) >= least]
    count = max(1, round(len(rest) * GOAL_SHARE))
    if successes and rest:
        is_like_success = _nearest(rest, successes) < _nearest(rest, failures)
        rest = list(compress(rest, is_like_success))
    if rest:
        is_hinted = any(track.key in hints for track in rest)
        scores = np.array([hints.get(track.key, -np.inf) for track in rest]) if is_hinted else _agreement(rest)
        successes += [rest[place] for place in np.argsort(-scores)[:count]]
    return [track.key for track in successes]


def _reach(track: Track) -> float:
    return float(np.linalg.norm(np.ptp(track.joints, axis=0)))


def _nearest(tracks: Sequence[Track], others: Sequence[Track]) -> Array:
    """How unlike each track's last frame is to the most alike last frame of the others."""
    endings = np.stack([looks_of(track)[-1] for track in others[:_REFERENCE_ENDINGS]])
    return np.array([look_gap(endings, looks_of(track)[-1]).min() for track in tracks])


def _agreement(tracks: Sequence[Track]) -> Array:
    """How much each last frame is like the others: successes end alike, and failures each in their own way."""
    endings = np.stack([looks_of(track)[-1] for track in tracks])
    references = endings[:: -(-len(endings) // _REFERENCE_ENDINGS)]  # keeps the cost linear
    nearest = max(1, round(len(references) * GOAL_SHARE)) + 1
    return -np.array([np.sort(look_gap(references, ending))[:nearest].mean() for ending in endings])
