"""Stock LeRobot checkpoints, written so that a kill or a full disk leaves the last good one."""

import os
import shutil
from dataclasses import asdict
from pathlib import Path

from accelerate import Accelerator
from lerobot.common.train_utils import get_step_checkpoint_dir, save_pretrained_model, save_training_state
from lerobot.configs.default import PeftConfig
from lerobot.configs.train import TrainPipelineConfig
from lerobot.optim import EMA, load_ema_state, load_optimizer_state, load_scheduler_state, make_optimizer_and_scheduler
from lerobot.policies import PreTrainedPolicy
from lerobot.utils.io_utils import load_json
from safetensors import SafetensorError
from safetensors.torch import load_file, load_model
from torch.nn.modules.batchnorm import _BatchNorm
from torch.optim.lr_scheduler import LambdaLR

from topawr.policies.card import Card
from topawr.policies.checkpoint import AVERAGED, MODEL, saved_steps
from topawr.support.console import note
from topawr.support.devices import is_out_of_memory
from topawr.support.errors import TopawrError, first_line
from topawr.support.files import writing
from topawr.training.integrity import ADAPTER, STATE, link_last, remove, seal
from topawr.training.processors import Processors


class TrainingState:
    """A policy with its processors, optimizer, schedule and moving average."""

    def __init__(
        self, policy: PreTrainedPolicy, processors: Processors, config: TrainPipelineConfig, keep: int | None
    ) -> None:
        """It will `keep` so many checkpoints, or all."""
        self.config = config
        self.run: Path = config.output_dir
        self.step = 0
        self.preprocessor, self.postprocessor = processors
        self._keep = keep
        # With PEFT, what is saved is a wrapper around the policy, which writes only the adapter.
        self.saved = _with_adapter(policy, config.peft, self.run) if config.peft else policy
        self.policy = self.saved.get_base_model() if config.peft else policy
        if config.peft:
            _freeze_batch_norms(self.policy)
        self.clip_norm: float = config.optimizer.grad_clip_norm if config.optimizer.grad_clip_norm > 0 else float("inf")
        try:
            self.optimizer, self.scheduler = make_optimizer_and_scheduler(config, self.policy)
        except (ValueError, TypeError, RuntimeError) as error:
            cause = f"Cannot make the optimizer or its schedule: {first_line(error)}."
            raise TopawrError(cause, "Correct optimizer.* or scheduler.*.") from error
        self.ema = EMA(self.saved, config.ema) if config.ema else None

    @property
    def checkpoint_bytes(self) -> int:
        """The weights, and for those that learn Adam's two moments and the average."""
        models = 2 if self.ema else 1
        frozen, learning = 0 if self.config.peft else models, models + (3 if self.ema else 2)
        return sum(p.nbytes * (learning if p.requires_grad else frozen) for p in self.policy.parameters())

    def keep_base(self) -> None:
        """An adapter on another run's checkpoint gets a copy of it, since that run deletes its older checkpoints."""
        adapter = self.saved.active_peft_config if self.config.peft else None
        if adapter is None or (base := Path(adapter.base_model_name_or_path)).name not in (MODEL, AVERAGED):
            return
        copy = self.run / "base"
        with writing(copy):
            remove(copy)
            shutil.copytree(base, copy, copy_function=_link_or_copy)
        adapter.base_model_name_or_path = str(copy.resolve())

    def save(self, card: Card, accelerator: Accelerator) -> Path:
        """Call it on the main process only."""
        folder = get_step_checkpoint_dir(self.run, self.config.steps, self.step)
        scratch = folder.with_name(".writing")
        try:
            remove(scratch)
            self._save_model(scratch / MODEL, card)
            if self.ema:
                with self.ema.average_parameters(self.saved):
                    self._save_model(scratch / AVERAGED, card)
            averages = {"ema": self.ema} if self.ema else {}
            save_training_state(
                scratch, self.step, self.config, self.optimizer, self.scheduler, accelerator, **averages
            )
            seal(scratch)
            scratch.rename(folder)
        except (OSError, SafetensorError) as error:
            remove(scratch)
            raise TopawrError(f"Cannot write {folder}: {first_line(error)}.", "Free some disk space.") from error
        link_last(folder)
        for old in saved_steps(self.run)[: -self._keep] if self._keep else []:
            remove(old)
        return folder

    def restore(self, folder: Path, accelerator: Accelerator) -> None:
        try:
            if self.config.peft:
                from peft import set_peft_model_state_dict

                set_peft_model_state_dict(self.saved, load_file(folder / MODEL / ADAPTER))
            else:
                load_model(self.policy, folder / MODEL / "model.safetensors", device=str(accelerator.device))
            load_optimizer_state(self.optimizer, folder / STATE)
            if self.scheduler:
                load_scheduler_state(self.scheduler, folder / STATE)
            if self.ema:
                load_ema_state(self.ema, folder / STATE)
            if accelerator.scaler:
                accelerator.scaler.load_state_dict(load_json(folder / STATE / "scaler_state.json"))
            self.step = load_json(folder / STATE / "training_step.json")["step"]
            # The policy that the run began with stays its parent.
            self.config.policy.pretrained_path = load_json(folder / MODEL / "config.json").get("pretrained_path")
        except (OSError, RuntimeError, ValueError, KeyError, TypeError, SafetensorError) as error:
            if is_out_of_memory(error):
                raise TopawrError(f"Ran out of memory while loading {folder}.", "Close other programs.") from error
            raise TopawrError(
                f"{folder} does not fit the run's settings: {first_line(error)}.",
                "Undo any change to recipe.yaml, or move that checkpoint away to resume from the one before.",
            ) from error
        if isinstance(schedule := self.scheduler, LambdaLR):  # with more steps, the rate at this one is another
            for group, base, factor in zip(
                self.optimizer.param_groups, schedule.base_lrs, schedule.lr_lambdas, strict=True
            ):
                group["lr"] = base * factor(schedule.last_epoch)

    def _save_model(self, folder: Path, card: Card) -> None:
        save_pretrained_model(folder, self.config, self.saved, self.preprocessor, self.postprocessor)
        card.save(folder)


def _with_adapter(policy: PreTrainedPolicy, options: PeftConfig, run: Path) -> PreTrainedPolicy:
    if hasattr(policy, "get_base_model"):
        if not saved_steps(run):
            note("policy.path is an adapter. It goes on learning, and keeps its own peft settings.")
        return policy
    try:
        return policy.wrap_with_peft(peft_cli_overrides=asdict(options))
    except ImportError as error:
        raise TopawrError("peft.* needs the package peft.", "Run `pip install 'lerobot[peft]'`.") from error
    except (ValueError, KeyError, TypeError) as error:
        remedy = "Correct peft.*. ACT and diffusion need --peft.target_modules, such as [linear1,linear2]."
        raise TopawrError(f"Cannot add the adapter: {first_line(error)}.", remedy) from error


def _freeze_batch_norms(policy: PreTrainedPolicy) -> None:
    """An adapter does not store their statistics, so it must learn with those that it will run with."""
    for name, module in policy.named_modules():
        if isinstance(module, _BatchNorm) and "modules_to_save" not in name:
            module.eval()
            module.train = lambda mode=True, frozen=module: frozen  # type: ignore[method-assign, misc]


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # another disk, or a file system without links
        shutil.copyfile(source, target)
