"""One loss for each sample. Their plain mean is the stock loss.

LeRobot's ACT and diffusion cannot return this, so their last few lines are restated here.
The tests compare gradients with the stock classes, and fail if LeRobot changes them.
"""

import inspect
from typing import Any

import torch
from lerobot.policies import PreTrainedPolicy
from torch import Tensor, nn

from topawr.data.demos import ACTION

_IMAGES = "observation.images"
_PADDING = "action_is_pad"

type Batch = dict[str, Any]


class PerSampleLoss(nn.Module):
    """A module, so that distributed training and autocast wrap the whole computation."""

    def __init__(self, policy: PreTrainedPolicy) -> None:
        super().__init__()
        self.policy = policy
        self._loss = _OURS.get(policy.config.type, _stock if can_weight(policy.config.type, type(policy)) else _mean)

    def forward(self, batch: Batch) -> Tensor:
        return self._loss(self.policy, batch)


def can_weight(policy_type: str, policy_class: type) -> bool:
    forward = policy_class.forward  # type: ignore[attr-defined]
    return policy_type in _OURS or "reduction" in inspect.signature(forward).parameters


def _stock(policy: PreTrainedPolicy, batch: Batch) -> Tensor:
    return policy(batch, reduction="none")[0]


def _mean(policy: PreTrainedPolicy, batch: Batch) -> Tensor:
    """The batch's loss for every sample. That is enough where the weights decide which frames are drawn."""
    return policy(batch)[0].expand(len(batch[ACTION]))


def _act(policy: PreTrainedPolicy, batch: Batch) -> Tensor:
    """The masked L1 error, plus kl_weight times the latent's divergence from N(0, 1)."""
    config = policy.config
    if config.image_features:
        batch = batch | {_IMAGES: [batch[key] for key in config.image_features]}
    predicted, (mean, log_variance) = policy.model(batch)
    loss = _masked_shares((predicted - batch[ACTION]).abs(), batch[_PADDING])
    if log_variance is None:
        return loss
    divergence = 0.5 * (mean.square() + log_variance.exp() - log_variance - 1).sum(dim=-1)
    return loss + config.kl_weight * divergence


def _diffusion(policy: PreTrainedPolicy, batch: Batch) -> Tensor:
    """The squared error of the denoiser at a random noise level."""
    config, model, actions = policy.config, policy.diffusion, batch[ACTION]
    if config.image_features:
        batch = batch | {_IMAGES: torch.stack([batch[key] for key in config.image_features], dim=-4)}
    condition = model._prepare_global_conditioning(batch)
    noise = torch.randn(actions.shape, device=actions.device)
    levels = torch.randint(config.num_train_timesteps, (len(actions),), device=actions.device)
    predicted = model.unet(model.noise_scheduler.add_noise(actions, noise, levels), levels, global_cond=condition)
    errors = (predicted - (noise if config.prediction_type == "epsilon" else actions)).square()
    return _masked_shares(errors, batch[_PADDING]) if config.do_mask_loss_for_padding else errors.mean(dim=(1, 2))


def _masked_shares(errors: Tensor, padding: Tensor) -> Tensor:
    """LeRobot divides by the whole batch's count of real steps, so a padded chunk counts for less."""
    real = ~padding
    return (errors.mean(dim=-1) * real).sum(dim=1) * len(errors) / real.sum().clamp_min(1)


_OURS = {"act": _act, "diffusion": _diffusion}
