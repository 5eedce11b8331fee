"""`--reward fitted`, as the labelling loop sees it."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from topawr.data.dataset import Dataset
from topawr.labels.file import Labels, find_model_file, model_path
from topawr.labels.measurement import ESTIMATE, Key
from topawr.rewards.fitted import encoder, storage, tracks
from topawr.rewards.fitted.model import FittedModel
from topawr.rewards.fitting import Learner, Track, Tracks
from topawr.rewards.models import Request
from topawr.rewards.reward import Clip
from topawr.support.console import note
from topawr.support.files import shown


class FittedReward(Learner[FittedModel]):
    name, progress_from, fps = "fitted", ESTIMATE, tracks.FPS
    has_checkpoint = True

    def __init__(self, device: str | None = None, stored: Path | None = None) -> None:
        super().__init__()
        self._encode = encoder.Encoder(device)
        # A model that was fitted before: its file, labels made with it, or their dataset.
        self.stored = stored

    @property
    def encoder(self) -> tuple[str, str]:
        return encoder.MODEL, self._encode.revision

    def tracks(self, dataset: Dataset, clips: Sequence[Clip]) -> Tracks:
        return tracks.read_tracks(dataset, clips, self._encode)

    def learn(
        self, tracks: Sequence[Track], outcomes: Mapping[Key, float], hints: Mapping[Key, float], seed: int
    ) -> FittedModel:
        return FittedModel.fit(tracks, outcomes, hints, seed)

    def fit(self, clips: Sequence[Clip], seed: int) -> None:
        if self.stored:
            file = find_model_file(self.stored)
            self.learned = storage.load_model(file)
            note(f"Scoring with the model that was fitted before: {shown(file)}")
        else:
            super().fit(clips, seed)

    def save(self, labels: Path, blank: Labels) -> None:
        storage.save_model(self.learned, model_path(labels, blank.settings))


def make(request: Request) -> FittedReward:
    stored = Path(request.checkpoint).expanduser() if request.checkpoint else None
    return FittedReward(request.models.options.device, stored)
