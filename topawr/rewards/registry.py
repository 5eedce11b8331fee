"""Finds every reward by its name, and imports only the one that is asked for."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from importlib.metadata import entry_points

from topawr.labels.measurement import FOREIGN
from topawr.rewards import plugins
from topawr.rewards.chaining import Around
from topawr.rewards.estimates import Estimator
from topawr.rewards.fitting import Learner
from topawr.rewards.models import Models, Options, Request
from topawr.rewards.reward import Reward
from topawr.rewards.score_file import ScoreFile
from topawr.rewards.scorer import Scorer
from topawr.support.errors import TopawrError, unknown_choice

# Each reward's module in this package. It has a function `make(request)`.
_MODULES = {
    "topreward": "topreward",
    "fitted": "fitted.reward",
    "graph": "published.graph",
    "gvl": "published.gvl",
    "describe": "published.describe",
    "compass": "published.compass",
    "robometer": "published.lerobot_models",
    "sarm": "published.lerobot_models",
    "roboreward": "published.roboreward",
    "robodopamine": "published.robodopamine",
    "vlac": "published.vlac",
    "progresslm": "published.progresslm",
    "r2vlm": "published.r2vlm",
}
# The defaults: with a GPU, and on any machine.
WITH_GPU, WITHOUT_GPU = "topreward", "fitted"
# scores:FILE reads a score file. compass+NAME has that reward score one step at a time. topreward+NAME gives a VLM's
# success scores to a reward that learns.
_SCORES, _AROUND, _HINTED = f"{FOREIGN}:", "compass+", f"{WITH_GPU}+"
_ENTRY_POINTS = "topawr.rewards"


def asks_for_vlm(options: Options, reads_wordings: bool) -> bool:
    """Whether a flag that only a VLM takes was given."""
    return reads_wordings or options != Options(device=options.device, concurrency=options.concurrency, yes=options.yes)


def default_reward(options: Options, reads_wordings: bool) -> str:
    """TOPReward if a VLM is asked for, or if this machine's GPU is large enough for Qwen3-VL."""
    if asks_for_vlm(options, reads_wordings):
        return WITH_GPU
    from topawr.vlm import default

    return WITH_GPU if default.fits_qwen(options.device) else WITHOUT_GPU


def reward_names() -> list[str]:
    return list(dict.fromkeys([*_MODULES, _HINTED + WITHOUT_GPU, *entry_points(group=_ENTRY_POINTS).names]))


def reward_name(reward: str | Estimator) -> str:
    """A function goes by its own name, unless that is one of ours."""
    if isinstance(reward, str):
        return reward
    if isinstance(reward, Around):
        return _AROUND + reward_name(reward.function)
    if not callable(reward):
        raise TopawrError(f"reward is a {type(reward).__name__}.", "Give a reward's name, or a function of a Video.")
    name = getattr(reward, "__name__", type(reward).__name__).strip("<>")
    return f"own_{name}" if name in (*_MODULES, FOREIGN) else name


def find_reward(reward: str | Estimator, models: Models, others: Sequence[str] = (), is_alone: bool = True) -> Reward:
    """`others` are the caller's own rewards, for the error. Unless the reward `is_alone`, --model is the VLM's."""
    if isinstance(reward, Around):
        return _inside_compass(reward.function, models, is_alone)
    if not isinstance(reward, str):
        return plugins.from_function(reward_name(reward), reward, models)
    if reward.startswith(_AROUND):
        return _inside_compass(reward.removeprefix(_AROUND), models, is_alone)
    if reward.startswith(_HINTED):
        return _hinted(reward.removeprefix(_HINTED), models, others)
    if reward.startswith(_SCORES):
        return ScoreFile(reward.removeprefix(_SCORES))
    name, _, checkpoint = reward.partition(":")
    if name in _MODULES:
        found = import_module(f"{__package__}.{_MODULES[name]}").make(Request(name, models, checkpoint, is_alone))
        if checkpoint and not found.has_checkpoint:
            raise TopawrError(f"The {name} reward has no checkpoint of its own.", f"Leave out ':{checkpoint}'.")
        return found
    for point in entry_points(group=_ENTRY_POINTS, name=reward):
        return plugins.from_entry_point(point, models)
    raise unknown_choice("reward", reward, [*reward_names(), f"{_AROUND}NAME", f"{_SCORES}NAME", *others])


def find_scorer(name: str | Estimator, models: Models) -> Scorer:
    """A reward that needs no more than one video."""
    reward = find_reward(name, models)
    if not isinstance(reward, Scorer):
        raise TopawrError(f"The reward '{name}' cannot score one video.", "It needs a dataset: use `topawr relabel`.")
    return reward


def scorer_of(reward: Reward) -> Scorer | None:
    """The part of a reward that reads the task's text, and may need a VLM."""
    if isinstance(reward, Learner):
        return reward.hinter
    return reward if isinstance(reward, Scorer) else None


def _hinted(name: str, models: Models, others: Sequence[str]) -> Learner:
    learner = find_reward(name, models, others, is_alone=False)
    if not isinstance(learner, Learner) or name not in _MODULES:
        raise TopawrError(f"The {name} reward cannot learn from a VLM.", f"Use --reward {_HINTED}{WITHOUT_GPU}.")
    learner.hinter = find_scorer(WITH_GPU, models)
    return learner


def _inside_compass(reward: str | Estimator, models: Models, is_alone: bool) -> Scorer:
    """--model names the planner, unless it is needed for the reward's own checkpoint."""
    from topawr.rewards.published.compass_around import chained

    name = reward_name(reward)
    if name == WITH_GPU:
        return find_scorer("compass", models)
    inner = find_reward(reward, models, is_alone=is_alone)
    if not isinstance(inner, Scorer) or inner.takes_subtasks:
        raise TopawrError(
            f"The {name} reward cannot score one step of a task from that step's text.",
            f"Use --reward {name} alone, or put compass around another reward, such as compass+robometer.",
        )
    takes_the_flag = is_alone and inner.has_checkpoint and ":" not in name
    return chained(inner, Models(replace(models.options, model=None)) if takes_the_flag else models)
