"""`--reward fitted`, as the labelling loop sees it."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from topawr.data.dataset import Dataset
from topawr.labels.measurement import ESTIMATE, Key
from topawr.rewards.fitted import encoder, storage, tracks
from topawr.rewards.fitted.model import FittedModel
from topawr.rewards.fitting import Clip, Model, Track, Tracks


class FittedReward:
    name, progress_from, fps = "fitted", ESTIMATE, tracks.FPS

    def __init__(self, device: str | None = None) -> None:
        self._encode = encoder.Encoder(device)

    @property
    def encoder(self) -> tuple[str, str]:
        return encoder.MODEL, self._encode.revision

    def tracks(self, dataset: Dataset, clips: Sequence[Clip], cameras: Sequence[str]) -> Tracks:
        return tracks.read_tracks(dataset, clips, cameras, self._encode)

    def fit(
        self, tracks: Sequence[Track], outcomes: Mapping[Key, float], hints: Mapping[Key, float], seed: int
    ) -> FittedModel:
        return FittedModel.fit(tracks, outcomes, hints, seed)

    def save(self, model: Model, path: Path) -> None:
        assert isinstance(model, FittedModel)
        storage.save_model(model, path)

    def load(self, path: Path) -> FittedModel:
        return storage.load_model(path)
