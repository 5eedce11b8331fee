"""A policy that a CPU trains in minutes. Each picture becomes a few points, and the points and joints become a chunk.

Fifty episodes are too few for a large network to learn where things are. A point can say nothing else.
"""

from collections import deque
from collections.abc import Iterator

import torch
from lerobot.policies import PreTrainedPolicy
from lerobot.utils.constants import ACTION
from torch import Tensor, nn
from torch.nn import functional

from topawr.policies.keypoint.configuration_keypoint import KEYPOINT, KeypointConfig


class KeypointPolicy(PreTrainedPolicy):
    config_class, name = KeypointConfig, KEYPOINT

    def __init__(self, config: KeypointConfig, **_: object) -> None:
        super().__init__(config)
        config.validate_features()
        self._vectors = [key for key in config.input_features if key not in config.image_features]
        self.encoders = nn.ModuleList(_Encoder(config) for _ in config.image_features)
        inputs = sum(config.input_features[key].shape[0] for key in self._vectors)
        inputs += 2 * config.n_keypoints * len(self.encoders)
        self.head = nn.Sequential()
        for width in (inputs, *[config.dim_model] * (config.n_layers - 1)):
            self.head.extend([nn.Linear(width, config.dim_model), nn.ReLU()])
        self.head.append(nn.Linear(config.dim_model, config.chunk_size * config.action_feature.shape[0]))
        self._action_queue: deque[Tensor] = deque()

    def get_optim_params(self) -> Iterator[nn.Parameter]:
        return self.parameters()

    def reset(self) -> None:
        self._action_queue.clear()

    def forward(self, batch: dict[str, Tensor], reduction: str = "mean") -> tuple[Tensor, None]:
        """The L1 error. Where demonstrations disagree it follows most of them, and not their average."""
        is_real = ~batch[f"{ACTION}_is_pad"]
        errors = (self._chunk(batch) - batch[ACTION]).abs().mean(dim=-1) * is_real
        losses = errors.mean(dim=-1) / is_real.float().mean()
        return losses if reduction == "none" else losses.mean(), None

    @torch.no_grad()
    def predict_action_chunk(self, batch: dict[str, Tensor], **_: object) -> Tensor:
        self.eval()
        return self._chunk(batch)

    def select_action(self, batch: dict[str, Tensor], **_: object) -> Tensor:
        if not self._action_queue:
            self._action_queue.extend(self.predict_action_chunk(batch)[:, : self.config.n_action_steps].unbind(dim=1))
        return self._action_queue.popleft()

    def _chunk(self, batch: dict[str, Tensor]) -> Tensor:
        points = [encoder(batch[key]) for key, encoder in zip(self.config.image_features, self.encoders, strict=True)]
        inputs = torch.cat([*points, *(batch[key] for key in self._vectors)], dim=-1)
        with torch.autocast(inputs.device.type, enabled=False):  # bfloat16 would round a point by a millimetre
            return self.head(inputs).unflatten(-1, (self.config.chunk_size, -1))


class _Encoder(nn.Module):
    """A spatial softmax: each channel of the last convolution gives the place in the picture where it is strongest."""

    def __init__(self, config: KeypointConfig) -> None:
        super().__init__()
        self._size = config.resize_shape
        self.layers = nn.Sequential(
            nn.Conv2d(3, 16, 3, stride=3, bias=False),
            nn.BatchNorm2d(16),
            nn.ReLU(inplace=True),
            nn.Conv2d(16, 32, 3, stride=2, padding=1, bias=False),
            nn.BatchNorm2d(32),
            nn.ReLU(inplace=True),
            nn.Conv2d(32, config.n_keypoints, 3, padding=1, bias=False),
        )
        # A point moves over only a small part of the picture. Unscaled, it would count for less than a joint.
        self.scale = nn.BatchNorm1d(2 * config.n_keypoints, affine=False)

    def forward(self, pictures: Tensor) -> Tensor:
        if self._size and pictures.shape[-2:] != tuple(self._size):
            pictures = functional.interpolate(pictures, self._size, mode="bilinear", antialias=True)
        maps = self.layers(pictures.contiguous(memory_format=torch.channels_last) - 0.5).float()
        places = torch.cartesian_prod(*(torch.linspace(-1, 1, n, device=maps.device) for n in maps.shape[-2:]))
        with torch.autocast(maps.device.type, enabled=False):
            points = (maps.flatten(2).softmax(dim=-1) @ places).flatten(1)
            return self.scale.train(self.training and len(points) > 1)(points)  # one sample has no spread
