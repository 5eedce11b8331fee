"""Keeps on disk what an adapter cannot change. Every step, both audits and a later tuning all read it from there."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray

from topawr.research.tune.split import SplitEngine, States
from topawr.support.errors import TopawrError
from topawr.support.files import read_checked, write_checked, writing
from topawr.support.workspace import OUTPUTS
from topawr.vlm.family import Family
from topawr.vlm.model import Advance, Query, Reel, ignore

FOLDER = OUTPUTS / "cache" / "tuning"


@dataclass(frozen=True)
class Stored:
    path: Path

    def load(self) -> States:
        if (content := read_checked(self.path)) is None:
            raise TopawrError(f"{self.path} was changed or deleted during the tuning.", "Run the same command again.")
        return States(**safetensors.torch.load(content))


class StoringEngine(SplitEngine):
    def __init__(self, family: Family, model_identity: object) -> None:
        super().__init__(family)
        self._identity = repr((model_identity, family.frame_size, family.model.dtype))

    def store(self, reel: Reel, queries: Sequence[Query]) -> Stored:
        """The file is named after all that decides its content."""
        digest = hashlib.sha256(repr((self._identity, queries)).encode() + reel.frames.tobytes())
        path = FOLDER / f"{digest.hexdigest()[:32]}.states"
        if read_checked(path) is None:
            tensors = {name: tensor.contiguous().cpu() for name, tensor in vars(self.lower(reel, queries)).items()}
            with writing(path, "Free some space, or work in a directory that you can write to."):
                write_checked(path, safetensors.torch.save(tensors))
        return Stored(path)

    @torch.no_grad()
    def ask(self, reel: Reel, queries: Sequence[Query], advance: Advance = ignore) -> list[NDArray[np.float32]]:
        """As the engine's own, with the adapter that the model has now. Only the first time takes long."""
        videos: dict[tuple, list[Query]] = defaultdict(list)
        for query in queries:
            videos[query.order, query.times].append(query)
        results: dict[Query, NDArray[np.float32]] = {}
        for asked in videos.values():
            states = self.store(reel, asked).load()
            table = self.answer_logprobs(self.upper([states]), states.answers).cpu().numpy()
            ends = np.cumsum([len(query.blocks(self.frames_per_block)) for query in asked])
            results.update(zip(asked, np.split(table, ends[:-1]), strict=True))
            advance(1 / len(videos))
        return [results[query] for query in queries]
