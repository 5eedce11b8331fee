"""Runs ACT's frozen image encoder once over each frame, so that training steps can skip it."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from lerobot.policies import PreTrainedPolicy
from numpy.typing import NDArray
from torch import Tensor

from topawr.data.video import Footage
from topawr.support.cache import cached
from topawr.support.errors import TopawrError
from topawr.training.checkpoints import TrainingState
from topawr.training.frames import FrameSource
from topawr.training.image_size import Size, shrink
from topawr.training.runtime import has_bfloat16

# The name of the encoder's result in LeRobot's ACT.
_MAP = "feature_map"
_BATCH = 32
# So many frames are decoded at a time.
_STRETCH = 4 * _BATCH


def require_frozen(policy: PreTrainedPolicy) -> None:
    if policy.config.type != "act" or any(x.requires_grad for n, x in policy.named_parameters() if ".backbone." in n):
        raise TopawrError(
            "cache_features needs ACT with a frozen image encoder.",
            "Set policy.type=act and policy.optimizer_lr_backbone=0, or cache_features=false.",
        )


@contextmanager
def cached_features(
    state: TrainingState, sources: Sequence[FrameSource], size: Size | None, stride: int
) -> Iterator[None]:
    """Meanwhile the sources give features in place of pictures, and the encoder passes them on."""
    policy, preprocess, names = state.policy, state.preprocessor, state.config.rename_map
    encoder = policy.model.backbone
    device = next(encoder.parameters()).device
    # bfloat16 is over twice as fast where the CPU has it.
    is_fast = device.type == "cpu" and has_bfloat16(device)

    @torch.no_grad()
    def encode(camera: str, pictures: NDArray[np.uint8]) -> Iterator[Tensor]:
        for batch in torch.from_numpy(pictures).split(_BATCH):
            pixels = preprocess({camera: batch.to(device).permute(0, 3, 1, 2).float() / 255})[names.get(camera, camera)]
            with torch.autocast("cpu", enabled=is_fast):
                features = encoder(pixels)[_MAP]
            yield features.permute(0, 2, 3, 1).half().cpu()

    def features_of(camera: str, footage: Footage) -> NDArray[np.float16]:
        stretches = np.split(np.arange(len(footage)), range(_STRETCH, len(footage), _STRETCH))
        pictures = (footage.read(frames, shrink=partial(shrink, size=size)) for frames in stretches)
        return torch.cat([part for stretch in pictures for part in encode(camera, stretch)]).numpy()

    def cached_of(camera: str, footage: Footage) -> NDArray[np.float16]:
        footage = footage.only(np.arange(0, len(footage), stride)) if stride > 1 else footage
        return cached(folders[camera], footage.fingerprint, lambda: features_of(camera, footage))

    # What it makes of a test picture names the encoder, its normalisation, picture size and precision at once.
    folders, sizes = {}, {}
    recorded = {new: old for old, new in names.items()}
    for name, feature in policy.config.image_features.items():
        camera = recorded.get(name, name)
        picture = np.random.default_rng(0).integers(256, size=(1, *feature.shape[1:], 3), dtype=np.uint8)
        content = next(encode(camera, picture)).numpy().tobytes()
        folders[camera], sizes[camera] = f"policy-{hashlib.sha256(content).hexdigest()[:16]}", len(content)
    for source in sources:
        source.keep(cached_of, sizes, stride)
    forward = encoder.forward
    encoder.forward = lambda x: forward(x) if x.shape[1] == 3 else {_MAP: x}  # an environment still gives pictures
    try:
        yield
    finally:
        del encoder.forward
