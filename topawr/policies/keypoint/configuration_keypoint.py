"""The settings of the keypoint policy."""

from dataclasses import dataclass, field

from lerobot.configs import NormalizationMode, PreTrainedConfig
from lerobot.optim import AdamWConfig, DiffuserSchedulerConfig

KEYPOINT = "keypoint"


@PreTrainedConfig.register_subclass(KEYPOINT)
@dataclass
class KeypointConfig(PreTrainedConfig):
    # How many actions it predicts, and how many of them are played before it looks again.
    chunk_size: int = 32
    n_action_steps: int = 8
    # The height and width to which it shrinks every picture. Default: as recorded.
    resize_shape: tuple[int, int] | None = None
    # For each camera.
    n_keypoints: int = 16
    dim_model: int = 256
    n_layers: int = 2
    optimizer_lr: float = 3e-3
    optimizer_weight_decay: float = 0.05
    scheduler_warmup_steps: int = 200
    normalization_mapping: dict[str, NormalizationMode] = field(
        default_factory=lambda: (
            dict.fromkeys(("STATE", "ENV", "ACTION"), NormalizationMode.MEAN_STD)
            | {"VISUAL": NormalizationMode.IDENTITY}
        )
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= self.n_action_steps <= self.chunk_size:
            raise ValueError(f"n_action_steps must be from 1 to chunk_size, which is {self.chunk_size}.")
        if self.n_obs_steps != 1:
            raise ValueError("n_obs_steps must be 1: this policy sees only the present.")
        if min(self.n_keypoints, self.dim_model, self.n_layers) < 1:
            raise ValueError("n_keypoints, dim_model and n_layers must be 1 or more.")

    def get_optimizer_preset(self) -> AdamWConfig:
        return AdamWConfig(lr=self.optimizer_lr, weight_decay=self.optimizer_weight_decay)

    def get_scheduler_preset(self) -> DiffuserSchedulerConfig:
        return DiffuserSchedulerConfig(name="cosine", num_warmup_steps=self.scheduler_warmup_steps)

    def validate_features(self) -> None:
        if not self.input_features:
            raise ValueError("The policy needs at least one input.")

    @property
    def observation_delta_indices(self) -> None:
        return None

    @property
    def action_delta_indices(self) -> list[int]:
        return list(range(self.chunk_size))

    @property
    def reward_delta_indices(self) -> None:
        return None
