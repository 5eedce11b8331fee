"""Answers one question about every prefix of a video from a shared trunk.

The video's tokens (the trunk) go through the model once, causally, into a key-value cache. Each
prefix's question is then a branch that sees the trunk only up to its own last block, at the
positions that it would have had there. The result equals one forward pass for each prefix.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import batched, pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import DynamicCache

from topawr.devices import is_out_of_memory
from topawr.episodes.video import Frames
from topawr.errors import TopawrError
from topawr.vlm.family import Family

# Bounds the key-value cache: about 5 GB for Qwen3-VL-8B.
_MAX_TOKENS = 32_768
_QUESTION_ROOM = 512


@dataclass(frozen=True)
class Batching:
    """How much goes into one forward pass. It changes memory and speed, never the result."""

    encoded_blocks: int
    trunk_tokens: int
    branch_tokens: int


_BATCHING = {
    # Half a minute of video in one causal pass; more would not leave room for the 8B model in 24 GB.
    "cuda": Batching(8, 9216, 1024),
    # Attention on MPS may hold all its scores in memory at once.
    "mps": Batching(2, 512, 512),
    "cpu": Batching(1, _MAX_TOKENS, 512),
}


@dataclass(frozen=True)
class _Trunk:
    ids: Tensor
    positions: Tensor
    # The number of tokens up to the end of each block.
    ends: list[int]
    closing: str


def out_of_memory(device: torch.device) -> TopawrError:
    return TopawrError(
        f"The model ran out of memory on {device}.", "Free that memory, or choose a smaller --model or --frame-size."
    )


class Engine:
    def __init__(self, family: Family, batching: Batching | None = None) -> None:
        self.family = family
        self._model = family.model
        self._decoder = family.model.get_decoder()
        self._batching = batching or _BATCHING[family.model.device.type]

    def max_frames(self, height: int, width: int) -> int:
        """The most frames of this size that fit in the model's context."""
        per_block = self.family.frames_per_block
        late = [3599.0] * per_block  # the longest timestamp text
        block = self.family.layout(late, self.family.grid(height, width)).blocks[0]
        context = min(self._model.config.get_text_config().max_position_embeddings, _MAX_TOKENS)
        return max(2, (context - _QUESTION_ROOM) // len(self._tokenize(block))) * per_block

    @torch.inference_mode()
    def logprobs(
        self,
        frames: Frames,
        times: Sequence[float],
        question: str,
        answers: Sequence[str],
        orders: Sequence[Sequence[int]],
        advance: Callable[[float], None] = lambda share: None,
    ) -> NDArray[np.float32]:
        """log P(answer | prefix, question) as (orders, blocks, answers).

        Each order lists which of `frames` is shown at each of `times` (seconds), in whole blocks.
        A block is encoded once, however often it is shown. `advance` gets shares that add up to 1.
        """
        videos = [list(batched(order, self.family.frames_per_block)) for order in orders]
        distinct = list(dict.fromkeys(block for video in videos for block in video))
        work = len(distinct) + sum(map(len, videos)) / 2
        features: dict[tuple[int, ...], Tensor] = {}
        trunk = self._trunk(times, self.family.grid(*frames.shape[1:3]))
        results = []
        try:
            for blocks in batched(distinct, self._batching.encoded_blocks):
                features.update(zip(blocks, self.family.encode(frames[np.ravel(blocks)]), strict=True))
                advance(len(blocks) / work)
            for video in videos:
                cache = self._prefill(trunk, torch.cat([features[block] for block in video], dim=1))
                results.append(self._answer(trunk, cache, trunk.closing + question, answers))
                del cache  # before the next one is built
                advance(len(video) / 2 / work)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            raise out_of_memory(self._model.device) from error
        return torch.stack(results).numpy()

    def input_ids(self, times: Sequence[float], size: tuple[int, int], question: str) -> list[int]:
        """The tokens that the last prefix amounts to, for frames of this height and width."""
        trunk = self._trunk(times, self.family.grid(*size))
        return trunk.ids.tolist() + self._tokenize(trunk.closing + question)

    def _tokenize(self, text: str) -> list[int]:
        return self.family.processor.tokenizer(text, add_special_tokens=False)["input_ids"]

    def _trunk(self, times: Sequence[float], grid: tuple[int, int]) -> _Trunk:
        layout = self.family.layout(times, grid)
        pieces = [self._tokenize(text) for text in [layout.opening + layout.blocks[0], *layout.blocks[1:]]]
        ids = torch.tensor([token for piece in pieces for token in piece])
        ends = np.cumsum([len(piece) for piece in pieces]).tolist()
        device = self._model.device
        return _Trunk(ids.to(device), self.family.positions(ids, grid).to(device), ends, layout.closing)

    def _prefill(self, trunk: _Trunk, features: Tensor) -> DynamicCache:
        """Run the trunk into a cache. `features` is (depth, visual tokens, width)."""
        visual = trunk.ids == self.family.placeholder_id
        embeddings = self._model.get_input_embeddings()(trunk.ids)
        embeddings[visual] = features[0].to(embeddings.dtype)
        cache, used = DynamicCache(), 0
        cuts = [*range(0, len(trunk.ids), self._batching.trunk_tokens), len(trunk.ids)]
        for start, end in pairwise(cuts):
            count = int(visual[start:end].sum())
            self._decoder(
                inputs_embeds=embeddings[None, start:end],
                position_ids=trunk.positions[..., start:end],
                past_key_values=cache,
                use_cache=True,
                **self.family.deep_inputs(visual[start:end], features[1:, used : used + count]),
            )
            used += count
        return cache

    def _answer(self, trunk: _Trunk, cache: DynamicCache, question: str, answers: Sequence[str]) -> Tensor:
        """(blocks, answers). Uses up the cache."""
        asked = len(self._tokenize(question))
        completions = [self._tokenize(question + answer) for answer in answers]
        # Answers of one token, as " True" and " False" are in the real models, share one branch.
        texts = list(dict.fromkeys(tuple(completion[:-1]) for completion in completions))
        group = max(1, self._batching.branch_tokens // sum(map(len, texts)))
        results: list[Tensor] = []
        for ends in reversed(list(batched(trunk.ends, group))):  # from the end, so the cache only shrinks
            cache.crop(ends[-1] - cache.get_seq_length())
            hidden = self._branches(trunk, cache, ends, texts)
            tables = {text: self._log_softmax(hidden[text][:, asked - 1 :]) for text in texts}
            columns = [
                tables[tuple(tokens[:-1])][:, range(len(tokens) - asked), tokens[asked:]].sum(dim=1)
                for tokens in completions
            ]
            results.insert(0, torch.stack(columns, dim=1).cpu())
        return torch.cat(results)

    def _branches(
        self, trunk: _Trunk, cache: DynamicCache, ends: Sequence[int], texts: list[tuple[int, ...]]
    ) -> dict[tuple[int, ...], Tensor]:
        """Hidden states (ends, tokens, width) of each text, when it follows the trunk cut at each end."""
        device = self._model.device
        branches = [(end, text) for text in texts for end in ends]
        columns = [
            (token, offset, end, number)
            for number, (end, text) in enumerate(branches)
            for offset, token in enumerate(text)
        ]
        ids, offset, end, number = torch.tensor(columns, device=device).unbind(dim=1)
        sees_trunk = torch.arange(cache.get_seq_length(), device=device) < end[:, None]
        sees_own = (number[:, None] == number) & (offset[:, None] >= offset)
        hidden = self._decoder(
            input_ids=ids[None],
            position_ids=trunk.positions[..., end - 1] + 1 + offset,
            attention_mask=torch.cat([sees_trunk, sees_own], dim=1)[None, None],
            past_key_values=cache,
            use_cache=True,
        ).last_hidden_state[0]
        parts = hidden.split([len(ends) * len(text) for text in texts])
        return {text: part.unflatten(0, (len(ends), -1)) for text, part in zip(texts, parts, strict=True)}

    def _log_softmax(self, hidden: Tensor) -> Tensor:
        # Logits rounded to bfloat16 move in steps of 0.125, as large as the changes that we measure.
        head = self._model.get_output_embeddings().weight
        logits = [hidden.float() @ rows.float().T for rows in head.split(16_384)]
        return torch.cat(logits, dim=-1).log_softmax(dim=-1)
