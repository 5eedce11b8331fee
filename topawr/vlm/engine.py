"""Answers questions about every prefix of a video from a shared trunk.

The video's tokens (the trunk) go through the model once, causally, into a key-value cache. Each
prefix's questions are then a branch that sees the trunk only up to its own last block, at the
positions that it would have had there. The result equals one forward pass for each prefix.
"""

import gc
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import batched, pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import DynamicCache

from topawr.support.console import note
from topawr.support.devices import is_out_of_memory
from topawr.vlm.family import Family
from topawr.vlm.local import LocalModel, out_of_memory
from topawr.vlm.model import Advance, Query, Reel, ignore, plain
from topawr.vlm.tree import TokenTree

# Bounds the key-value cache: about 5 GB for Qwen3-VL-8B.
_MAX_TOKENS = 32_768
_QUESTION_ROOM = 512
_SMALLEST_PIECE = 128


@dataclass(frozen=True)
class Batching:
    """How much goes into one forward pass. It changes memory and speed, never the result."""

    encoded_blocks: int
    trunk_tokens: int
    branch_tokens: int


_BATCHING = {
    # The whole trunk at once needs no mask, and so gets the flash kernel.
    "cuda": Batching(32, _MAX_TOKENS, 2048),
    # Attention on MPS may hold all its scores in memory at once.
    "mps": Batching(2, 512, 512),
    "cpu": Batching(1, _MAX_TOKENS, 256),
}


@dataclass(frozen=True)
class _Trunk:
    ids: Tensor
    positions: Tensor
    # The number of tokens up to the end of each block.
    ends: list[int]
    closing: str


class _FilledError(Exception):
    pass


class _TrunkCache(DynamicCache):
    """Ends a pass as soon as `last_layer` has its keys and values: nothing reads the trunk's own output."""

    last_layer: int | None = None

    def update(self, key_states: Tensor, value_states: Tensor, layer_idx: int, *rest: Any, **options: Any) -> Any:
        states = super().update(key_states, value_states, layer_idx, *rest, **options)
        if layer_idx == self.last_layer:
            raise _FilledError
        return states


class Engine(LocalModel):
    def __init__(self, family: Family, batching: Batching | None = None) -> None:
        super().__init__(family.model, family.processor)
        self.family = family
        self.frames_per_block = family.frames_per_block
        self._decoder = family.model.get_decoder()
        self._batching = batching or _BATCHING.get(family.model.device.type, _BATCHING["mps"])

    def max_frames(self, height: int, width: int) -> int:
        late = [3599.0] * self.frames_per_block  # the longest timestamp text
        block = self.family.layout(late, self.family.grid(height, width)).blocks[0]
        context = min(self.model.config.get_text_config().max_position_embeddings, _MAX_TOKENS)
        return max(2, (context - _QUESTION_ROOM) // len(self._tokenize(block))) * self.frames_per_block

    def shrink(self, frame: NDArray[np.uint8]) -> NDArray[np.uint8]:
        return self.family.shrink(frame)

    @torch.inference_mode()
    def ask(self, reel: Reel, queries: Sequence[Query], advance: Advance = ignore) -> list[NDArray[np.float32]]:
        videos: dict[tuple, list[Query]] = defaultdict(list)
        for query in queries:
            videos[query.order, query.times].append(query)
        blocks = {video: list(batched(video[0], self.frames_per_block)) for video in videos}
        distinct = [block for own in blocks.values() for block in own]
        work = len(set(distinct) - reel.encoded.keys()) + len(distinct) / 2
        results: dict[Query, NDArray[np.float32]] = {}
        while True:
            try:
                self._encode(reel, distinct, lambda count: advance(count / work))
                for video, asked in videos.items():
                    if asked[0] not in results:
                        trunk = self._trunk(video[1], self.family.grid(*reel.frames.shape[1:3]))
                        features = [reel.encoded[block] for block in blocks[video]]
                        results.update(zip(asked, self._answers(trunk, features, asked), strict=True))
                        advance(len(blocks[video]) / 2 / work)
                return [results[query] for query in queries]
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            self._use_smaller_pieces()  # outside the handler, whose traceback holds the tensors

    def input_ids(self, times: Sequence[float], size: tuple[int, int], question: str) -> list[int]:
        """The tokens that the last prefix amounts to, for frames of this height and width."""
        trunk = self._trunk(times, self.family.grid(*size))
        return trunk.ids.tolist() + self._tokenize(trunk.closing + plain(question))

    def _image_inputs(self, reel: Reel, shown: list[int], text: str) -> dict[str, Any]:
        inputs = super()._image_inputs(reel, shown, text)
        if shown and self.frames_per_block == 1:  # then a picture's features are its block's
            self._encode(reel, [(number,) for number in shown], ignore)
            return self.family.with_features(inputs, [reel.encoded[number,][0] for number in shown])
        return inputs

    def _use_smaller_pieces(self) -> None:
        now = self._batching
        if now.trunk_tokens <= _SMALLEST_PIECE:
            raise out_of_memory(self.model.device)
        piece = max(_SMALLEST_PIECE, min(now.trunk_tokens, 16_384) // 4)
        self._batching = Batching(max(1, now.encoded_blocks // 4), piece, min(now.branch_tokens, piece))
        note(f"Memory ran out on {self.model.device}. Going on in pieces of {piece} tokens, which is slower.")
        gc.collect()
        torch.cuda.empty_cache()

    def _encode(self, reel: Reel, blocks: list[tuple[int, ...]], advance: Advance) -> None:
        new = [block for block in dict.fromkeys(blocks) if block not in reel.encoded]
        for group in batched(new, self._batching.encoded_blocks):
            frames = np.stack([self.shrink(reel.frames[number]) for block in group for number in block])
            reel.encoded.update(zip(group, self.family.encode(frames), strict=True))
            advance(len(group))

    def _trunk(self, times: Sequence[float], grid: tuple[int, int]) -> _Trunk:
        layout = self.family.layout(times, grid)
        texts = [layout.opening + layout.blocks[0], *layout.blocks[1:]]
        pieces = [self._tokenize(text) for text in texts]
        ids = torch.from_numpy(np.concatenate(pieces))
        ends = np.cumsum([len(piece) for piece in pieces]).tolist()
        device = self.model.device
        return _Trunk(ids.to(device), self.family.positions(ids, grid).to(device), ends, layout.closing)

    def _prefill(self, trunk: _Trunk, features: Tensor) -> DynamicCache:
        """Run the trunk into a cache. `features` is (depth, visual tokens, width)."""
        visual = trunk.ids == self.family.placeholder_id
        embeddings = self.model.get_input_embeddings()(trunk.ids)
        embeddings[visual] = features[0].to(embeddings.dtype)
        filled, used = _TrunkCache(), 0
        filled.last_layer = len(self._decoder.layers) - 1
        cuts = [*range(0, len(trunk.ids), self._batching.trunk_tokens), len(trunk.ids)]
        for start, end in pairwise(cuts):
            count = int(visual[start:end].sum())
            with suppress(_FilledError):
                self._decoder(
                    inputs_embeds=embeddings[None, start:end],
                    position_ids=trunk.positions[..., start:end],
                    past_key_values=filled,
                    use_cache=True,
                    **self.family.deep_inputs(visual[start:end], features[1:, used : used + count]),
                )
            used += count
        filled.last_layer = None
        return filled

    def _answers(self, trunk: _Trunk, features: list[Tensor], queries: list[Query]) -> list[NDArray[np.float32]]:
        """For each query about one video: (prefixes, answers)."""
        questions = [trunk.closing + plain(query.question) for query in queries]
        asked = [len(self._tokenize(question)) for question in questions]
        texts = [
            [self._tokenize(text + a) for a in query.answers] for text, query in zip(questions, queries, strict=True)
        ]
        blocks = [query.blocks(self.frames_per_block) for query in queries]

        @cache
        def tree(numbers: tuple[int, ...]) -> TokenTree:
            return TokenTree(text[:-1] for number in numbers for text in texts[number])

        trees = {
            block: tree(tuple(number for number, own in enumerate(blocks) if block in own))
            for block in sorted({block for own in blocks for block in own}, reverse=True)
        }
        hidden = dict(self._branches(trunk, self._prefill(trunk, torch.cat(features, dim=1)), trees))
        # One read for each token of each answer: the node that predicts it, the token, and the sum that it joins.
        nodes: dict[tuple[int, int], int] = {}
        reads = []
        sums = [(number, block, text) for number, own in enumerate(blocks) for block in own for text in texts[number]]
        for cell, (number, block, text) in enumerate(sums):
            for place in range(asked[number], len(text)):
                node = nodes.setdefault((block, trees[block].node(text[:place])), len(nodes))
                reads.append((node, text[place], cell))
        rows, tokens, cells = np.array(reads).T
        table = self._head(torch.stack([hidden[block][node] for block, node in nodes])).log_softmax(dim=-1)
        values = np.bincount(cells, table[rows, tokens].cpu().numpy()).astype(np.float32)
        sizes = np.cumsum([len(own) * len(query.answers) for own, query in zip(blocks, queries, strict=True)])
        return [part.reshape(len(own), -1) for part, own in zip(np.split(values, sizes[:-1]), blocks, strict=True)]

    def _branches(
        self, trunk: _Trunk, filled: DynamicCache, trees: dict[int, TokenTree]
    ) -> Iterator[tuple[int, Tensor]]:
        """The hidden states of each block's tree. The last block comes first, so that the cache only shrinks."""
        device, waiting = self.model.device, list(trees)
        while waiting:
            fitting = np.cumsum([len(trees[block]) for block in waiting]) <= self._batching.branch_tokens
            count = max(1, int(fitting.sum()))
            group, waiting = waiting[:count], waiting[count:]
            own, length = [trees[block] for block in group], trunk.ends[group[0]]
            if filled.get_seq_length() > length:
                filled.crop(length - filled.get_seq_length())
            ends = torch.cat([torch.full((len(trees[block]),), trunk.ends[block]) for block in group]).to(device)
            sees_own = torch.block_diag(*(each.sees for each in own)).to(device)
            sees = torch.cat([torch.arange(length, device=device) < ends[:, None], sees_own], dim=1)
            # As numbers: attention would otherwise convert it again in every layer.
            mask = torch.zeros(sees.shape, dtype=self.model.dtype, device=device).masked_fill_(~sees, -torch.inf)
            hidden = self._decoder(
                input_ids=torch.cat([each.ids for each in own]).to(device)[None],
                position_ids=trunk.positions[..., ends - 1] + 1 + torch.cat([each.depths for each in own]).to(device),
                attention_mask=mask[None, None],
                past_key_values=filled,
                use_cache=True,
            ).last_hidden_state[0]
            yield from zip(group, hidden.split([len(each) for each in own]), strict=True)
