"""Trials in one of LeRobot's environments during training, by LeRobot's own evaluation."""

from contextlib import nullcontext
from typing import Any

import gymnasium
import torch
from accelerate import Accelerator
from lerobot.configs.train import TrainPipelineConfig
from lerobot.envs import close_envs, make_env, make_env_pre_post_processors

from topawr.support.console import note
from topawr.support.errors import TopawrError, first_line
from topawr.training.checkpoints import TrainingState


def require_environment(config: TrainPipelineConfig) -> None:
    """Before the training, and not hours into it."""
    close_envs(_environments(config, 1))


@torch.no_grad()
def environment_scores(state: TrainingState, accelerator: Accelerator) -> dict[str, float]:
    from lerobot.scripts.lerobot_eval import eval_policy_all

    config = state.config
    environments = _environments(config, config.eval.batch_size)
    try:
        with state.ema.average_parameters(state.saved) if state.ema else nullcontext(), accelerator.autocast():
            overall = eval_policy_all(
                environments,
                state.policy,
                *make_env_pre_post_processors(config.env, config.policy),
                state.preprocessor,
                state.postprocessor,
                config.eval.n_episodes,
                videos_dir=state.run / "eval" / f"videos_step_{state.step:06d}",
                max_episodes_rendered=4,
                start_seed=config.seed,
                max_parallel_tasks=config.env.max_parallel_tasks,
                max_episode_steps=config.eval.max_episode_steps,
            )["overall"]
    except (KeyError, ValueError) as error:
        raise TopawrError(
            f"The policy cannot run in env.type={config.env.type}: {first_line(error)}.",
            "The environment must give what the policy sees. Correct env.*, or set env_eval_freq=0.",
        ) from error
    finally:
        close_envs(environments)
    note(f"Step {state.step}: {overall['pc_success']:.0f}% of {config.eval.n_episodes} trials succeeded.")
    return {"env_success": overall["pc_success"] / 100, "env_reward": overall["avg_sum_reward"]}


def _environments(config: TrainPipelineConfig, count: int) -> Any:
    try:
        return make_env(config.env, n_envs=count, use_async_envs=config.eval.use_async_envs and count > 1)
    except (ImportError, ValueError, gymnasium.error.Error) as error:
        raise TopawrError(
            f"Cannot start env.type={config.env.type}: {first_line(error)}.",
            f"Install it, as with `pip install 'lerobot[{config.env.type}]'`, and check env.*.",
        ) from error
