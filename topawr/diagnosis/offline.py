"""Tries a policy on recorded frames. That needs no robot, and so it cannot count successes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import batched, groupby

import numpy as np
from numpy.typing import NDArray

from topawr.data.demos import STATE, Observation
from topawr.diagnosis.exam import Exam, Question
from topawr.policies.planner import WHOLE, Planner

_BATCH = 16
# A policy has left its start if, within these seconds, it has gone this share of a usual demonstration's widest move.
_START_S, _LEFT = 6.0, 0.1
# It ignores a camera if another picture changes its moves by less than this share of the demonstrated ones.
_IGNORED = 0.02
_PROBES = 24
# The error of an action that is not a number.
_NO_NUMBER = 1000.0


@dataclass(frozen=True)
class Examined:
    # (questions, ticks, joints): its chunks on the critical stretches, and along one episode.
    critical: NDArray
    example: NDArray
    stays_at_start: bool
    ignored_cameras: list[str]
    # `ranked` sets it.
    error: float = np.inf


def examine(planner: Planner, exam: Exam, cameras: Collection[str]) -> Examined:
    critical, example = (_answers(planner, questions) for questions in (exam.critical, exam.example))
    ignored = [camera for camera in cameras if _ignores(planner, exam, camera)]
    return Examined(critical, example, _stays_at_start(planner, exam), ignored)


def ranked(exam: Exam, examined: Mapping[str, Examined]) -> dict[str, Examined]:
    """The best first. All are judged as far ahead as the shortest chunk goes, and one that never starts is last."""
    ticks = min(policy.critical.shape[1] for policy in examined.values())
    judged = {name: replace(x, error=miss(x.critical[:, :ticks], exam)) for name, x in examined.items()}
    return dict(sorted(judged.items(), key=lambda item: (item[1].stays_at_start, item[1].error)))


def miss(chunks: NDArray, exam: Exam) -> float:
    """How near a chunk usually comes to the pose in which the demonstration then grasps or lets go.

    It does not matter when: people's pace differs. It is the median, since demonstrations have mistakes of their own.
    """
    leads = np.array([question.lead for question in exam.critical])
    poses = np.array([question.following(question.lead + 1)[-1] for question in exam.critical])
    misses = np.linalg.norm(((chunks - poses[:, None]) / exam.scale)[..., exam.body], axis=2).min(axis=1)
    is_in_reach = leads <= max(chunks.shape[1] - 1, leads.min())
    return float(np.median(np.nan_to_num(misses[is_in_reach], nan=_NO_NUMBER)))


def _difference(one: NDArray, other: NDArray, exam: Exam) -> float:
    return float(np.abs((one - other) / exam.scale).mean())


def _answers(planner: Planner, questions: Sequence[Question], swapped: str | None = None) -> NDArray:
    """The camera that is `swapped` shows the picture of a question far from this one."""
    chunks: list[NDArray] = []
    for numbers, task in _by_task(questions):
        histories = [_history(planner, questions, number, swapped) for number in numbers]
        planner.reset(0)  # a policy that samples gets the same noise each time
        chunks += planner.plan(dict(enumerate(histories)), task, WHOLE).values()
    return np.array(chunks)


def _by_task(questions: Sequence[Question]) -> list[tuple[Sequence[int], str]]:
    """Batches of the questions' numbers, in order, each with its one task text."""
    runs = groupby(range(len(questions)), lambda number: questions[number].task)
    return [(numbers, task) for task, run in runs for numbers in batched(run, _BATCH)]


def _history(planner: Planner, questions: Sequence[Question], number: int, swapped: str | None) -> list[Observation]:
    history = questions[number].history(planner.history)
    if swapped is None:
        return history
    other = questions[number - len(questions) // 2].history(planner.history)
    return [seen | {swapped: elsewhere[swapped]} for seen, elsewhere in zip(history, other, strict=True)]


def _ignores(planner: Planner, exam: Exam, camera: str) -> bool:
    questions = exam.critical[:: max(1, len(exam.critical) // _PROBES)]
    usual, swapped = _answers(planner, questions), _answers(planner, questions, camera)
    demonstrated = np.array([question.following(usual.shape[1]) for question in questions])
    return _difference(usual, swapped, exam) < _IGNORED * _difference(demonstrated, demonstrated[:, :1], exam)


def _stays_at_start(planner: Planner, exam: Exam) -> bool:
    """It is shown a first picture again and again, with its joints wherever it has sent them."""

    def stays(question: Question) -> bool:
        (seen,) = question.history(1)
        start, ticks = seen[STATE], 0
        planner.reset(0)
        while ticks < _START_S * question.demo.episode.fps:
            played = planner.plan({0: [seen] * planner.history}, question.task)[0]
            if np.abs(played - start)[:, exam.body].max() >= _LEFT * exam.widest_move:
                return False
            seen, ticks = seen | {STATE: played[-1].astype(np.float32)}, ticks + len(played)
        return True

    return exam.is_by_position and bool(np.mean([stays(question) for question in exam.beginnings]) > 0.5)
