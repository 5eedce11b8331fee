"""Loads a LeRobot checkpoint, and asks it for the next chunk of actions of one trial or of many at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from lerobot.configs import PreTrainedConfig
from lerobot.envs import prepare_canonical_observation
from lerobot.policies import get_policy_class, make_pre_post_processors
from lerobot.utils.import_utils import register_third_party_plugins
from numpy.typing import NDArray

from topawr.data.demos import Observation
from topawr.policies import keypoint, normalisation  # noqa: F401 (the import registers the policy)
from topawr.policies.checkpoint import recorded_keys, require_intact
from topawr.policies.rtc import RealTimeChunking
from topawr.support.errors import TopawrError, first_line

# Each trial's latest observations, the oldest first, by the trial's seed.
type Histories = Mapping[int, Sequence[Observation]]
# Each trial's next goals, (ticks, joints), by the trial's seed.
type Chunks = dict[int, NDArray[np.float64]]


@dataclass(frozen=True)
class Overlap:
    """A single trial's next chunk is planned while its last one plays."""

    # How many goals of the last chunk are still to come, and how many of them will play before the next is ready.
    left: int
    delay: int


# Asks for all that the policy predicts for any number of trials, with no last chunk to follow.
WHOLE = Overlap(0, 0)


class Planner(Protocol):
    # How many ticks of observations it reads.
    history: int

    def reset(self, seed: int) -> None:
        """Forget all trials."""

    def plan(self, histories: Histories, task: str, overlap: Overlap | None = None) -> Chunks:
        """Trials may drop out from one call to the next, but none may join before a `reset`.

        With `overlap`, the chunk is all that the policy predicts, and not only the part that it is meant to play.
        """


class Checkpoint:
    """A planner made of LeRobot's own policy and processors."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        self._device = device
        require_intact(folder)
        try:
            register_third_party_plugins()
            config = PreTrainedConfig.from_pretrained(folder, cli_overrides=[f"--device={device}"])
            if hasattr(config, "pretrained_backbone_weights"):  # the checkpoint's weights replace them anyway
                config.pretrained_backbone_weights = None
            self._policy = _load(folder, config)
            self._recorded_keys = recorded_keys(folder)
            self._before, self._after = make_pre_post_processors(
                config, folder, preprocessor_overrides={"device_processor": {"device": str(device)}}
            )
        except Exception as error:  # LeRobot, draccus and safetensors each raise their own kinds
            remedy = "Give a complete LeRobot 0.7 checkpoint, with its config, weights and processors."
            raise TopawrError(f"Cannot load the policy in {folder}: {first_line(error)}.", remedy) from error
        normalisation.require_statistics(folder, config, self._before, self._after)
        self.action_range = normalisation.action_range(self._after)
        self._bounds = normalisation.still_inputs(config, self._before)
        self._config = config
        self._steps: int = config.n_action_steps
        if config.type == "diffusion":  # it would cut off the rest of its prediction itself
            config.n_action_steps = config.horizon - config.n_obs_steps + 1
        self.history: int = config.n_obs_steps
        self._ensembles = getattr(config, "temporal_ensemble_coeff", None) is not None
        self._trials: dict[int, Sequence[Observation]] = {}
        self._generators: dict[int, torch.Generator] = {}

    def reset(self, seed: int) -> None:
        torch.manual_seed(seed)
        self._trials, self._generators = {}, {}
        for part in (self._policy, self._before, self._after):
            part.reset()

    def plan(self, histories: Histories, task: str, overlap: Overlap | None = None) -> Chunks:
        # ACT's ensemble remembers each row of the batch, so a trial that has ended keeps its row.
        self._trials = trials = {**self._trials, **histories} if self._ensembles else dict(histories)
        rtc = self._rtc if overlap and overlap is not WHOLE else None
        with torch.no_grad() if rtc else torch.inference_mode():
            batches = [self._batch(tick, task) for tick in zip(*trials.values(), strict=True)]
            batch = batches[-1]
            options = rtc.options(overlap.left, overlap.delay) if rtc and overlap else {}
            if self._config.type == "diffusion":
                batch = {key: torch.stack([x[key] for x in batches], dim=1) for key in self._config.input_features}
                options["noise"] = torch.stack([self._noise(seed) for seed in trials]).to(self._device)
            if self._ensembles and not overlap:  # an ensemble needs a plan on every tick
                chunk = self._policy.select_action(batch)[:, None]
            else:
                chunk = self._policy.predict_action_chunk(batch, **options)[:, : None if overlap else self._steps]
            goals = self._after(chunk.clone())
        if rtc:
            rtc.remember(chunk[0], goals[0])
        by_seed = dict(zip(trials, goals.double().numpy(), strict=True))
        return {seed: by_seed[seed] for seed in histories}

    @cached_property
    def _rtc(self) -> RealTimeChunking | None:
        return RealTimeChunking(self._policy, self._before) if self._policy.supports_rtc() else None

    def _batch(self, observations: Sequence[Observation], task: str) -> dict[str, Any]:
        arrays = {}
        for name in self._config.input_features:
            key = self._recorded_keys.get(name, name)  # the preprocessor renames it
            # A policy that was tuned from another may list cameras that its recording did not have.
            if key in observations[0] or name not in self._config.image_features:
                values = np.stack([seen[key] for seen in observations])
                arrays[key] = values.clip(*self._bounds[name]) if name in self._bounds else values
        return self._before(prepare_canonical_observation(arrays) | {"task": [task] * len(observations)})

    def _noise(self, seed: int) -> torch.Tensor:
        """A trial's own, so that it does not depend on the other trials in its batch."""
        generator = self._generators.setdefault(seed, torch.Generator().manual_seed(seed))
        return torch.randn(self._config.horizon, *self._config.action_feature.shape, generator=generator)


def _load(folder: Path, config: Any) -> Any:
    kind = get_policy_class(config.type)
    if not config.use_peft:
        return kind.from_pretrained(folder, config=config)

    from peft import PeftConfig, PeftModel

    # The folder holds only what LoRA added. Merged into the weights, it costs no time in a trial.
    adapter = PeftConfig.from_pretrained(str(folder))
    base = kind.from_pretrained(adapter.base_model_name_or_path, config=config, revision=adapter.revision)
    return PeftModel.from_pretrained(base, str(folder), config=adapter).merge_and_unload().eval()
