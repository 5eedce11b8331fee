"""Finds every reward by its name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path

from topawr.labels.measurement import FOREIGN
from topawr.rewards import chaining, compass, graph, plugins, topreward
from topawr.rewards.estimates import Estimator, measured_by
from topawr.rewards.fitted.reward import FittedReward
from topawr.rewards.fitting import Fitter, Storing
from topawr.rewards.method import Method
from topawr.rewards.published import PublishedModel
from topawr.rewards.scorer import Models, Options, Scorer
from topawr.support.errors import TopawrError, unknown_choice

ENTRY_POINTS = "topawr.rewards"
# The reward that stands for a score file, as scores:NAME_OR_PATH[#COLUMN].
SCORES = "scores:"

# Each name is also that of its file, which has a METHOD or a MODEL.
_METHOD_FILES = ("topreward", "gvl", "describe", "compass")
_MODEL_FILES = ("roboreward", "robodopamine", "vlac", "progresslm", "r2vlm")

_METHODS: dict[str, Method] = {name: import_module(f"{__package__}.{name}").METHOD for name in _METHOD_FILES}
_PUBLISHED: dict[str, PublishedModel] = {name: import_module(f"{__package__}.{name}").MODEL for name in _MODEL_FILES}
_TRAINED = ("robometer", "sarm")
# As compass+NAME, it has that reward score one step at a time.
_AROUND = f"{compass.METHOD.name}+"
# Each is made from --device.
_FITTERS: dict[str, Callable[[str | None], Fitter]] = {each.name: each for each in (FittedReward, graph.GraphReward)}
# As topreward+NAME, it gives its success scores to a reward that fits.
_HINTER = topreward.METHOD.name
# What works on any machine.
WITHOUT_GPU = FittedReward.name


@dataclass(frozen=True)
class Reward:
    """What a name stands for. With both a scorer and a fitter, the first gives hints to the second."""

    scorer: Scorer | None = None
    fitter: Fitter | None = None
    # A score file, as NAME_OR_PATH[#COLUMN].
    scores: str = ""
    # Where the fitter's model is, if it was fitted before: the model's file, labels made with it, or their dataset.
    stored: Path | None = None


def asks_for_vlm(options: Options, reads_wordings: bool) -> bool:
    """Whether a flag that only a VLM takes was given."""
    return reads_wordings or options != Options(device=options.device, concurrency=options.concurrency, yes=options.yes)


def default_reward(options: Options, reads_wordings: bool) -> str:
    """TOPReward if a VLM is asked for, or if this machine's GPU is large enough for Qwen3-VL."""
    if asks_for_vlm(options, reads_wordings):
        return topreward.METHOD.name
    from topawr.vlm import default

    return topreward.METHOD.name if default.fits_qwen(options.device) else WITHOUT_GPU


def reward_names() -> list[str]:
    hinted = [f"{_HINTER}+{name}" for name in _FITTERS]
    return list(
        dict.fromkeys([*_METHODS, *_TRAINED, *_PUBLISHED, *_FITTERS, *hinted, *entry_points(group=ENTRY_POINTS).names])
    )


def reward_name(reward: str | Estimator) -> str:
    """A function goes by its own name, unless that is one of ours."""
    if isinstance(reward, str):
        return reward
    if isinstance(reward, chaining.Around):
        return _AROUND + reward_name(reward.function)
    if not callable(reward):
        raise TopawrError(f"reward is a {type(reward).__name__}.", "Give a reward's name, or a function of a Video.")
    name = getattr(reward, "__name__", type(reward).__name__).strip("<>")
    return f"own_{name}" if name in (*_METHODS, *_TRAINED, *_PUBLISHED, *_FITTERS, FOREIGN) else name


def find_reward(reward: str | Estimator, models: Models, others: Sequence[str] = (), alone: bool = True) -> Reward:
    """`others` are the caller's own rewards, for the error. Unless it is `alone`, --model is the VLM's."""
    name = reward_name(reward)
    if isinstance(reward, chaining.Around):
        return Reward(_chained(reward.function, models, alone))
    if isinstance(reward, str) and name.startswith(_AROUND):
        return Reward(_chained(name.removeprefix(_AROUND), models, alone))
    if not isinstance(reward, str):
        return Reward(plugins.from_function(name, reward, models))
    if name.startswith(SCORES):
        return Reward(scores=name.removeprefix(SCORES))
    if name.startswith(f"{_HINTER}+") and (last := name.removeprefix(f"{_HINTER}+")) in _FITTERS:
        return Reward(_scorer(_HINTER, models), _FITTERS[last](models.options.device))
    kind, _, path = name.partition(":")
    if kind in _FITTERS:
        fitter = _FITTERS[kind](models.options.device)
        if isinstance(fitter, Storing) and (stored := path or (models.options.model if alone else None)):
            return Reward(fitter=fitter, stored=Path(stored).expanduser())
        if not path:
            return Reward(fitter=fitter)
    return Reward(_scorer(name, models, others, alone))


def find_scorer(name: str | Estimator, models: Models) -> Scorer:
    """A reward that needs no more than one video."""
    reward = find_reward(name, models)
    if reward.fitter or not reward.scorer:
        raise TopawrError(f"The reward '{name}' cannot score one video.", "It needs a dataset: use `topawr relabel`.")
    return reward.scorer


def _chained(reward: str | Estimator, models: Models, alone: bool) -> Scorer:
    """--model names the planner, unless it is needed for the reward's own checkpoint."""
    name = reward_name(reward)
    if name == topreward.METHOD.name:
        return Scorer(compass.METHOD, models)
    found = find_reward(reward, models, alone=alone)
    if found.fitter or not found.scorer or found.scorer.method.takes_subtasks:
        raise TopawrError(
            f"The {name} reward cannot score one step of a task from that step's text.",
            f"Use --reward {name} alone, or put compass around another reward, such as compass+robometer.",
        )
    is_taken = alone and name in (*_TRAINED, *_PUBLISHED)
    return chaining.chained(found.scorer, Models(replace(models.options, model=None)) if is_taken else models)


def _scorer(name: str, models: Models, others: Sequence[str] = (), alone: bool = True) -> Scorer:
    if name in _METHODS:
        return Scorer(_METHODS[name], models)
    kind, _, checkpoint = name.partition(":")
    if kind in _PUBLISHED:
        return _PUBLISHED[kind].scorer(models.options, checkpoint, alone)
    if kind in _TRAINED:
        from topawr.rewards.trained import TrainedModel

        trained = TrainedModel(
            kind, checkpoint or (str(models.options.model or "") if alone else ""), models.options.device
        )
        method = Method(kind, measured_by(trained), uses_vlm=False, reads_joints=kind == "sarm")
        return Scorer(method, models, (trained.name, trained.revision), trained.camera, has_checkpoint=True)
    for point in entry_points(group=ENTRY_POINTS, name=name):
        return plugins.from_entry_point(point, models)
    raise unknown_choice("reward", name, [*reward_names(), f"{_AROUND}NAME", f"{SCORES}NAME", *others])
