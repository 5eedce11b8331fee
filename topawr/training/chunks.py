"""Turns a recipe's chunk lengths in seconds into its policy's own settings, which count frames."""

import math
from typing import Any

from lerobot.policies.diffusion.configuration_diffusion import DiffusionConfig

from topawr.training.policy import CHUNKED
from topawr.training.recipe import Recipe


def policy_section(recipe: Recipe, fps: float) -> dict[str, Any]:
    """A length that the recipe gives in frames wins, and the other length makes room for it."""
    section = recipe.policy
    kind = section.get("type", "act")
    if kind not in CHUNKED or section.get("path") or section.get("pretrained_path") or recipe.chunk_seconds is None:
        return section
    given = (section.get(kind) or {}) | section
    is_diffusion = kind == "diffusion"
    key, played = "horizon" if is_diffusion else "chunk_size", max(1, round(recipe.played_seconds * fps))
    if given.get("temporal_ensemble_coeff") is not None:
        played = 1
    try:
        # Diffusion's chunk begins at its oldest observation, and its network halves the length in each stage.
        past = int(given.get("n_obs_steps", DiffusionConfig.n_obs_steps)) - 1 if is_diffusion else 0
        multiple = 2 ** len(given.get("down_dims", DiffusionConfig.down_dims)) if is_diffusion else 1
        frames = max(round(recipe.chunk_seconds * fps), int(given.get("n_action_steps", played)) + past)
        length = given.get(key, multiple * math.ceil(frames / multiple))
        return section | {key: length, "n_action_steps": given.get("n_action_steps", min(played, int(length) - past))}
    except (TypeError, ValueError):  # LeRobot's config names the setting that is no number
        return section
