"""Trials in one of LeRobot's simulated environments, such as Push-T."""

import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import fields, replace
from typing import Any, Protocol

import numpy as np
from lerobot.envs import EnvConfig, make_env_config, make_task_env
from lerobot.sim import EnvDescriptor

from topawr.data.demos import ACTION, ENVIRONMENT, STATE, Observation
from topawr.data.so_arm import Pose
from topawr.hardware.faults import require_numbers
from topawr.policies.card import Card
from topawr.policies.entrants import Entrant, wanted_cameras
from topawr.support.errors import TopawrError, first_line, unknown_choice
from topawr.trials.robots import pusht
from topawr.trials.robots.robot import Lineup, Robot, RobotOptions
from topawr.trials.station import Station, Tick
from topawr.trials.trials import Ruling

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


class EnvStation(Station):
    def __init__(
        self, engine: Engine, robot_type: str, names: dict[str, list[str]], seed: int, success_reward: float | None
    ) -> None:
        self.robot_type, self.names = robot_type, names
        self._engine = engine
        self._seed = seed
        self._success_reward = np.inf if success_reward is None else success_reward
        self._best_reward, self._success, self._ended = -np.inf, False, False

    def prepare(self, position: int) -> None:
        # Hashed, so that no two seeds share starting positions, nor share them with a recording made on seeds 0, 1, ...
        self._engine.reset(int(np.random.default_rng([self._seed, position]).integers(2**31)))
        self._best_reward, self._success, self._ended = -np.inf, False, False

    def observe(self) -> Observation:
        return self._engine.observe()

    def act(self, goal: Pose | None) -> Tick:
        assert goal is not None  # the world waits for the policy
        require_numbers(goal)
        reward, done, self._ended = self._engine.step(goal)
        self._best_reward = max(self._best_reward, reward)
        self._success = done or reward >= self._success_reward
        return Tick(goal)

    def over(self) -> bool:
        return self._success or self._ended

    def judge(self) -> Ruling:
        return Ruling(self._success, best_reward=round(self._best_reward, 4))


class Environment(Robot):
    """Its name is env:TYPE, or env:TYPE/TASK."""

    def __init__(self, name: str, options: RobotOptions, resources: ExitStack) -> None:
        super().__init__(name, options, resources)
        self.training_data = f"data from {name}"
        self.config, self.descriptor = _described(name)
        # The other simulators take hundreds of megabytes each.
        self.batch_size = 100 if self.config.type == pusht.NAME else 8

    def suits(self, entrant: Entrant) -> bool:
        return not self._misfit(entrant)

    def admit(self, entrants: Sequence[Entrant]) -> Sequence[Entrant]:
        for entrant in entrants:
            if reason := self._misfit(entrant):
                remedy = "Train it on demonstrations from this environment, or give another --robot."
                raise TopawrError(f"{entrant.name} cannot run in {self.name}: {reason}.", remedy)
        if len({entrant.vectors[ENVIRONMENT] for entrant in entrants if ENVIRONMENT in entrant.vectors}) > 1:
            raise TopawrError(f"The policies want {ENVIRONMENT} at different sizes.", "Evaluate them one at a time.")
        return entrants

    def time_limit(self, card: Card) -> float:
        return self.descriptor.max_episode_steps / self.descriptor.fps

    def setup(self, card: Card) -> str:
        reward = self.options.success_reward
        return "" if reward is None else json.dumps({"success_reward": float(reward)})

    def station(self, lineup: Lineup) -> Station:
        if missing := sorted(set(lineup.judge_cameras) - {feature.name for feature in self.descriptor.features}):
            raise TopawrError(f"The judge needs {missing[0]}, which {self.name} does not have.", "Use --judge scene.")
        vectors = {key: size for entrant in lineup.entrants for key, size in entrant.vectors.items()}
        config = self.config
        if any(field.name == "episode_length" for field in fields(config)):
            config = replace(config, episode_length=lineup.ticks)
        if config.type == pusht.NAME:
            with_pictures = bool(lineup.is_recorded or lineup.judge_cameras or wanted_cameras(lineup.entrants))
            engine: Engine = pusht.PushT(config, vectors.get(ENVIRONMENT), with_pictures)
        else:
            engine = StockEngine(config)
        self.resources.callback(engine.close)
        names = self._recorded_names(lineup.card, vectors)
        return EnvStation(engine, config.type, names, lineup.conditions.seed, self.options.success_reward)

    def _misfit(self, entrant: Entrant) -> str | None:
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
        for key, names in self._stock_names(entrant.vectors).items():
            ours, theirs = _axes(names), _axes(learned.get(key, []))
            if key in (ACTION, *entrant.vectors) and ours != theirs and sorted(ours) == sorted(theirs):
                return f"its {key} is in the order {', '.join(theirs)}, and the environment's is {', '.join(ours)}"
        return None

    def _recorded_names(self, card: Card, vectors: Mapping[str, int]) -> dict[str, list[str]]:
        """The demonstrations' own where they are known, so that the rollouts can be trained on beside them."""
        learned = card.input_names | {STATE: card.state_names, ACTION: card.joint_names}
        stock = self._stock_names(vectors)
        return {key: learned[key] if len(learned.get(key, ())) == len(names) else names for key, names in stock.items()}

    def _stock_names(self, vectors: Mapping[str, int]) -> dict[str, list[str]]:
        features = (*self.descriptor.features, self.descriptor.action_feature)
        names = {feature.name: list(feature.names) for feature in features if len(feature.shape) == 1}
        if self.config.type == pusht.NAME:
            names[ENVIRONMENT] = pusht.block_names(vectors.get(ENVIRONMENT))
        return names


def _described(name: str) -> tuple[EnvConfig, EnvDescriptor]:
    kind, _, task = name.partition(":")[2].partition("/")
    known = sorted(EnvConfig.get_known_choices().keys() - _NOT_OFFERED)
    if kind not in known:
        raise unknown_choice("environment", f"env:{kind}", [f"env:{choice}" for choice in known])
    options: dict[str, Any] = {"task": task} if task else {}
    try:
        config = make_env_config(kind, **options)
        with closing(make_task_env(config)) as probe:
            return config, probe.descriptor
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
