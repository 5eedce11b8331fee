"""Trials in one of LeRobot's simulated environments, such as Push-T."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, fields, replace
from typing import Any, Protocol

import numpy as np
from lerobot.envs import EnvConfig, make_env_config, make_task_env
from lerobot.sim import EnvDescriptor

from topawr.data.demos import ACTION, ENVIRONMENT, STATE, Observation
from topawr.data.so_arm import Pose
from topawr.hardware.faults import require_numbers
from topawr.policies.card import Card
from topawr.policies.entrants import Entrant
from topawr.support.errors import TopawrError, first_line, unknown_choice
from topawr.trials.stations import pusht
from topawr.trials.stations.station import Outcome

# These drive a real robot, or run code from the Hub.
_NOT_OFFERED = ("gym_manipulator", "envhub", "isaaclab_arena", "unitree_g1_mujoco")


class Engine(Protocol):
    """One copy of an environment."""

    def reset(self, seed: int) -> None: ...

    def observe(self) -> Observation: ...

    def step(self, action: Pose) -> tuple[float, bool, bool]:
        """Returns the reward, whether the task is done, and whether the episode has ended."""

    def close(self) -> None: ...


class StockEngine:
    """As `lerobot-eval` runs it."""

    def __init__(self, config: EnvConfig) -> None:
        self._env = make_task_env(config)

    def reset(self, seed: int) -> None:
        self._env.reset(seed=seed)

    def observe(self) -> Observation:
        return {key: batch[0] for key, batch in self._env.latest.obs.items()}

    def step(self, action: Pose) -> tuple[float, bool, bool]:
        _, reward, terminated, truncated, info = self._env.step(action[None])
        return float(reward[0]), bool(info["is_success"][0]), bool(terminated[0] or truncated[0])

    def close(self) -> None:
        self._env.close()


class EnvStation:
    intervening = False

    def __init__(
        self, engine: Engine, robot_type: str, names: dict[str, list[str]], seed: int, success_reward: float | None
    ) -> None:
        self.robot_type, self.names = robot_type, names
        self._engine = engine
        self._seed = seed
        self._success_reward = np.inf if success_reward is None else success_reward
        self._best_reward, self._success, self._ended = -np.inf, False, False

    def prepare(self, position: int, title: str) -> None:
        # Hashed, so that no two seeds share starting positions, nor share them with a recording made on seeds 0, 1, ...
        self._engine.reset(int(np.random.default_rng([self._seed, position]).integers(2**31)))
        self._best_reward, self._success, self._ended = -np.inf, False, False

    def observe(self) -> Observation:
        return self._engine.observe()

    def act(self, goal: Pose | None) -> tuple[Pose, bool, int]:
        assert goal is not None  # the world waits for the policy
        require_numbers(goal)
        reward, done, self._ended = self._engine.step(goal)
        self._best_reward = max(self._best_reward, reward)
        self._success = done or reward >= self._success_reward
        return goal, False, 0

    def over(self) -> bool:
        return self._success or self._ended

    def judge(self) -> Outcome:
        return Outcome(self._success, best_reward=round(self._best_reward, 4))


@dataclass(frozen=True)
class Environment:
    """What `--robot env:NAME` names."""

    name: str
    config: EnvConfig
    descriptor: EnvDescriptor

    @property
    def seconds(self) -> float:
        """Its own time limit."""
        return self.descriptor.max_episode_steps / self.descriptor.fps

    @property
    def batch_size(self) -> int:
        """How many copies run at once. The other simulators take hundreds of megabytes each."""
        return 100 if self.config.type == pusht.NAME else 8

    def misfit(self, entrant: Entrant) -> str | None:
        """Why this policy cannot run here."""
        actions = self.descriptor.action_feature.shape[0]
        if entrant.action_size != actions:
            return f"it gives {entrant.action_size} numbers at each step, and the environment takes {actions}"
        if abs(entrant.card.fps - self.descriptor.fps) > 0.01 * self.descriptor.fps:
            return f"it learned at {entrant.card.fps:g} Hz, and the environment runs at {self.descriptor.fps:g} Hz"
        offered = {feature.name: [tuple(feature.shape)] for feature in self.descriptor.features}
        if self.config.type == pusht.NAME:
            offered[ENVIRONMENT] = [(size,) for size in pusht.BLOCK_NAMES]
        wanted = {key: (*size, 3) for key, size in entrant.cameras.items()}
        for key, shape in (wanted | {key: (size,) for key, size in entrant.vectors.items()}).items():
            if key not in offered:
                return f"it reads {key}, and the environment has only {', '.join(offered)}"
            if shape not in offered[key]:
                return f"it reads {key} in the shape {shape}, and the environment's is {offered[key][0]}"
        learned = entrant.card.input_names | {ACTION: entrant.card.joint_names}
        for key, names in self._own_names(entrant.vectors).items():
            ours, theirs = _axes(names), _axes(learned.get(key, []))
            if key in (ACTION, *entrant.vectors) and ours != theirs and sorted(ours) == sorted(theirs):
                return f"its {key} is in the order {', '.join(theirs)}, and the environment's is {', '.join(ours)}"
        return None

    def require_fit(self, entrants: Sequence[Entrant]) -> None:
        for entrant in entrants:
            if reason := self.misfit(entrant):
                remedy = "Train it on demonstrations from this environment, or give another --robot."
                raise TopawrError(f"{entrant.name} cannot run in {self.name}: {reason}.", remedy)
        if len({entrant.vectors[ENVIRONMENT] for entrant in entrants if ENVIRONMENT in entrant.vectors}) > 1:
            raise TopawrError(f"The policies want {ENVIRONMENT} at different sizes.", "Evaluate them one at a time.")

    def require_cameras(self, cameras: Sequence[str]) -> None:
        if missing := sorted(set(cameras) - {feature.name for feature in self.descriptor.features}):
            raise TopawrError(f"The judge needs {missing[0]}, which {self.name} does not have.", "Use --judge scene.")

    def engine(self, ticks: int, vectors: Mapping[str, int], with_pictures: bool, resources: ExitStack) -> Engine:
        """`vectors` are the sizes of the policies' inputs, and `ticks` is the time limit."""
        has_limit = any(field.name == "episode_length" for field in fields(self.config))
        config = replace(self.config, episode_length=ticks) if has_limit else self.config
        is_pusht = config.type == pusht.NAME
        made = pusht.PushT(config, vectors.get(ENVIRONMENT), with_pictures) if is_pusht else StockEngine(config)
        resources.callback(made.close)
        return made

    def names(self, card: Card, vectors: Mapping[str, int]) -> dict[str, list[str]]:
        """The demonstrations' own where they are known, so that the rollouts can be trained on beside them."""
        theirs = card.input_names | {STATE: card.state_names, ACTION: card.joint_names}
        own = self._own_names(vectors)
        return {key: theirs[key] if len(theirs.get(key, ())) == len(names) else names for key, names in own.items()}

    def _own_names(self, vectors: Mapping[str, int]) -> dict[str, list[str]]:
        features = (*self.descriptor.features, self.descriptor.action_feature)
        names = {feature.name: list(feature.names) for feature in features if len(feature.shape) == 1}
        if self.config.type == pusht.NAME:
            names[ENVIRONMENT] = pusht.block_names(vectors.get(ENVIRONMENT))
        return names


def open_environment(name: str) -> Environment:
    """`name` is env:TYPE, or env:TYPE/TASK."""
    kind, _, task = name.partition(":")[2].partition("/")
    known = sorted(EnvConfig.get_known_choices().keys() - _NOT_OFFERED)
    if kind not in known:
        raise unknown_choice("environment", f"env:{kind}", [f"env:{each}" for each in known])
    options: dict[str, Any] = {"task": task} if task else {}
    try:
        config = make_env_config(kind, **options)
        with closing(make_task_env(config)) as probe:
            return Environment(name, config, probe.descriptor)
    except ImportError as error:
        extra = "topawr[pusht]" if kind == pusht.NAME else f"lerobot[{kind}]"
        raise TopawrError(
            f"{name} is not installed: it needs the package {error.name}.", f"Install it: pip install '{extra}'"
        ) from error
    except Exception as error:  # each simulator raises its own kinds
        remedy = f"Check the task's name, and that `lerobot-eval --env.type={kind}` can start it."
        raise TopawrError(f"Cannot start {name}: {first_line(error)}.", remedy) from error


def _axes(names: Sequence[str]) -> list[str]:
    """LeRobot's "agent.x" is a dataset's "x"."""
    return [name.removeprefix("agent.") for name in names]
