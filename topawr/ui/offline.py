"""The page of `topawr doctor --offline`: what the best policies predict along one episode, joint by joint."""

from collections.abc import Mapping
from itertools import islice

import numpy as np

from topawr.data.demos import ACTION
from topawr.diagnosis.exam import Exam
from topawr.diagnosis.offline import Examined
from topawr.ui import charts
from topawr.ui.page import Section

_MOST_POLICIES = 3


def offline_section(exam: Exam, examined: Mapping[str, Examined]) -> Section:
    """Each prediction is drawn until the next one begins, as it would be played."""
    piece, frames = exam.example[0].demo, np.array([question.frame for question in exam.example])
    ticks = np.arange(piece.episode.length)
    latest = np.searchsorted(frames, ticks, side="right") - 1
    moves = {"demonstrated": piece.columns[ACTION]}
    for name, policy in islice(examined.items(), _MOST_POLICIES):
        moves[name] = policy.example[latest, (ticks - frames[latest]).clip(max=policy.example.shape[1] - 1)]
    seconds = ticks / piece.episode.fps
    by_joint = {
        joint: charts.line_chart({name: (seconds, np.nan_to_num(x[:, place])) for name, x in moves.items()}, "Seconds")
        for place, joint in enumerate(exam.action_names)
    }
    content = {"policies": examined, "held_out": exam.is_held_out, "episode": piece.episode.index, "charts": by_joint}
    return Section("offline", "Policies on recorded frames", content)
