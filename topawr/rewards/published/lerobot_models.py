"""LeRobot's trained reward models, Robometer and SARM, through LeRobot's own frame scorers."""

from dataclasses import dataclass
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from lerobot.configs import RewardModelConfig
from lerobot.rewards.factory import make_frame_scorer, make_reward_model

from topawr.data.demos import STATE
from topawr.data.video import Frames
from topawr.rewards.estimates import measured_by
from topawr.rewards.method import Estimate, Video
from topawr.rewards.models import Request
from topawr.rewards.reward import Work
from topawr.rewards.scorer import Scorer
from topawr.support.console import note, warn
from topawr.support.devices import own_device
from topawr.support.downloads import download_weights
from topawr.support.errors import TopawrError, first_line
from topawr.vlm.loading import model_revision

_PUBLISHED = {"robometer": "lerobot/Robometer-4B"}


@dataclass(frozen=True)
class _OneEpisode:
    """As much of a `LeRobotDataset` as the scorers read. It lets them take any format, and the controls."""

    config: Any
    task: str
    frames: Frames
    states: np.ndarray | None
    absolute_to_relative_idx = None

    @property
    def meta(self) -> SimpleNamespace:
        return SimpleNamespace(episodes=[{"dataset_from_index": 0, "dataset_to_index": len(self.frames)}])

    def __getitem__(self, frame: int) -> dict[str, Any]:
        item = {self.config.image_key: torch.from_numpy(self.frames[frame]).permute(2, 0, 1) / 255}
        item |= {} if self.states is None else {self.config.state_key: torch.from_numpy(self.states[frame])}
        return item | dict.fromkeys(("task", getattr(self.config, "task_key", "task")), self.task)


class TrainedModel:
    def __init__(self, kind: str, model: str, device: str | None) -> None:
        self._kind = kind
        self._device = own_device(device)
        if not (name := model or _PUBLISHED.get(kind)):
            raise TopawrError(f"{kind} is trained for each task.", "Give --model the checkpoint from `lerobot-train`.")
        try:
            self.name, self.revision = model_revision(name)
            self._config = RewardModelConfig.from_pretrained(self.name)
        except Exception as error:  # the Hub and the config parser each raise their own kinds
            raise self._cannot_load(name, error) from error
        if self._config.type != kind:
            raise TopawrError(f"{name} is a {self._config.type} model.", f"Use --reward {self._config.type}.")
        self.camera: str = self._config.image_key

    def __call__(self, video: Video) -> Estimate:
        shown = video.sampled[video.order]
        if self._kind == "sarm":  # it counts in the recording's own frames, and reads the joints
            places = video.sampled[-len(shown) :]  # compass shows it only the rest of the video
            every = np.interp(np.arange(places[0], len(video.footage)), places, shown).round().astype(int)
            episode = _OneEpisode(self._config, video.task, video.footage.read(every), _states(video, every))
            rows = places - places[0]
        else:
            episode, rows = _OneEpisode(self._config, video.task, video.frames, None), np.arange(len(shown))
        try:
            signals = self._scorer.score_episode(episode, 0).signals
        except (ImportError, OSError) as error:  # SARM loads its image encoder only now
            raise self._cannot_load(self.name, error) from error
        progress = next(name for name in signals if name.endswith("progress"))
        others = {name.replace(".", "_"): x[rows] for name, x in signals.items() if name != progress}
        return Estimate(signals[progress][rows], others)

    @cached_property
    def _scorer(self) -> Any:
        download_weights(self.name)
        note(f"Loading {self.name} on {self._device}")
        self._config.device, self._config.pretrained_path = str(self._device), self.name
        try:
            return make_frame_scorer(make_reward_model(self._config), batch_size=8)
        except Exception as error:  # as above
            raise self._cannot_load(self.name, error) from error

    def _cannot_load(self, name: str, error: Exception) -> TopawrError:
        remedy = f"Give --model its Hub id or folder, and install lerobot[{self._kind}]."
        return TopawrError(f"Cannot load the {self._kind} model '{name}': {first_line(error)}.", remedy)


def _states(video: Video, frames: np.ndarray) -> np.ndarray | None:
    if video.episode is None or video.episode.data is None:
        return None
    return np.array(video.episode.table([STATE])[STATE].to_pylist(), np.float32)[frames]


@dataclass
class _Sarm(Scorer):
    # The one that it was trained on.
    camera: str = ""

    def prepare(self, work: Work) -> None:
        first = next(iter(work))
        if self.camera in first.dataset.cameras and self.camera != first.cameras[0]:
            warn(f"This model was trained on {self.camera}, and is shown {first.cameras[0]}. --camera changes that.")
        first.dataset.fetch(clip.episode.data for clip in work)  # it reads the joints
        super().prepare(work)


def make(request: Request) -> Scorer:
    model = TrainedModel(request.name, request.checkpoint, request.models.options.device)
    kind = partial(_Sarm, camera=model.camera) if request.name == "sarm" else Scorer
    identity = model.name, model.revision
    return kind(
        request.name, measured_by(model), request.models, uses_vlm=False, has_checkpoint=True, identity=identity
    )
