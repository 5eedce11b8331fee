"""The rules that decide which frames training sees, and how `benchmarks.ablation` switches each of them off."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import numpy as np

from topawr.assess.flaws.registry import FLAWS

NOTHING = "nothing"


def _without(reason: str) -> dict[str, object]:
    return {"assess.assessment.FLAWS": [flaw for flaw in FLAWS if flaw.reason != reason]}


def _none_shared(task, spans, finished):
    return {take: [0.0] * len(own) for take, own in spans.items()}


def _never_gripping(arm, index, window):
    return np.zeros(len(arm.poses[index]), bool)


# Each maps names in `topawr` to what stands in for them. The first ones remove frames, and the others mostly keep some.
RULES: dict[str, dict[str, object]] = {
    NOTHING: {},
    **{reason: _without(reason) for reason in ("idle", "failed", "regrasp", "undone", "detour")},
    "hesitation": {"motion.stops._HESITATION_SHARE": -1.0},
    "short pieces": {"assess.pieces._SHORTEST_S": 0.0},
    "way to a grasp": {"assess.flaws.failed._good_until": lambda take, task: 0},
    "grasp of something else": {"assess.takes.Task.firm_grasps": lambda task, take: take.motion.grasps},
    "stopped early": {"assess.outcome._stopped_after_the_work": lambda task: set()},
    "shared by the task": {"assess.takes.Task.shared_seconds": _none_shared},
    "earns progress": {"assess.takes.Task.earns": lambda task, take, span: False},
    "noise": {"assess.takes._SIGMAS": 0.0},
    "last stop": {"assess.flaws.idle._LAST_STOP_S": 0.0},
    "speeding through": {"motion.measure.bridges_through": lambda span, states, pace: [span[0]]},
    "scene changes": {"motion.scene._PIXELS": math.inf},
    "slow work": {"motion.stops._CREEP": math.inf, "motion.stops._NUDGE": math.inf},
    "rest at an edge": {"motion.stops._EDGE_S": 0.0},
    "gripper follows": {"motion.stops.gripping": _never_gripping},
    "detour at a grasp": {"motion.loops.gripping": _never_gripping},
    "undone: unsure reward": {"assess.flaws.undone._SURE_OF_STAGES": 0.0},
    "undone: guessed stretch": {"assess.flaws.undone._is_guessed": lambda take, span: False},
    "undone: not redone": {"assess.flaws.undone._is_redone": lambda take, task, span: True},
    "undone: brief": {"assess.flaws.undone._SHORTEST_S": 0.0},
    "undone: second approach": {"assess.flaws.undone.APPROACH_S": 0.0},
}


@contextmanager
def switched_off(rule: str) -> Iterator[None]:
    with ExitStack() as patches:
        for name, value in RULES[rule].items():
            patches.enter_context(patch(f"topawr.{name}", value))
        if any(name.startswith("motion.") for name in RULES[rule]):  # the labels hold what it found
            patches.enter_context(patch("topawr.assess.facts.has_motion", lambda notes: False))
        yield
