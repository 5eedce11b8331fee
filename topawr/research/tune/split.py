"""The engine's one pass in two parts, for tuning: all that an adapter cannot change, and the rest.

The adapter sits in the last layer, and leaves its keys and values alone. So a video goes through the
model once, and each step of tuning computes only one token for each question, in one layer.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import batched
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from topawr.support.devices import is_out_of_memory
from topawr.vlm.engine import Engine, _FilledError, _TrunkCache
from topawr.vlm.model import Query, Reel, ignore, plain
from topawr.vlm.tree import TokenTree


@dataclass(frozen=True)
class States:
    """One video and its questions at the last layer. A read is the token that predicts an answer."""

    # (tokens, heads, width), for the trunk and the branches.
    keys: Tensor
    values: Tensor
    # For each read: its hidden state, the rotary embedding of its position, and which tokens it does not see.
    hidden: Tensor
    cos: Tensor
    sin: Tensor
    unseen: Tensor
    # (reads, 2): the tokens of the two answers.
    answers: Tensor


class _Recorder(nn.Module):
    """Stands in for the last layer, and keeps what that would have been given."""

    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[tuple[Tensor, ...]] = []

    def forward(self, hidden: Tensor, position_embeddings: tuple[Tensor, Tensor], **others: Any) -> Tensor:
        self.pieces.append((hidden, *position_embeddings))
        return hidden


@dataclass(frozen=True)
class _FullCache:
    """It has the reads' own keys and values already."""

    keys: Tensor
    values: Tensor

    def update(self, *others: Any) -> tuple[Tensor, Tensor]:
        return self.keys, self.values


class SplitEngine(Engine):
    def tunable(self) -> list[str]:
        """The names of the matrices that an adapter may change: the queries, the attention's output and the MLP's."""
        name = next(name for name, module in self.model.named_modules() if module is self._decoder.layers[-1])
        return [f"{name}.self_attn.q_proj", f"{name}.self_attn.o_proj", f"{name}.mlp.down_proj"]

    @torch.no_grad()
    def lower(self, reel: Reel, queries: Sequence[Query]) -> States:
        """The queries are about one video, and each has two answers. There is a read for each of their prefixes."""
        while True:
            try:
                return self._lower(reel, queries)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            self._use_smaller_pieces()  # outside the handler, whose traceback holds the tensors

    def _lower(self, reel: Reel, queries: Sequence[Query]) -> States:
        blocks = list(batched(queries[0].order, self.frames_per_block))
        self._encode(reel, blocks, ignore)
        trunk = self._trunk(queries[0].times, self.family.grid(*reel.frames.shape[1:3]))
        reads = [
            (block, *self._fork(trunk.closing + plain(query.question), query.answers))
            for query in queries
            for block in query.blocks(self.frames_per_block)
        ]
        asked = sorted({block for block, _, _ in reads}, reverse=True)
        trees = {block: TokenTree(text for after, text, _ in reads if after == block) for block in asked}
        with self._recording() as pieces:
            filled = self._prefill(trunk, torch.cat([reel.encoded[block] for block in blocks], dim=1))
            list(self._branches(trunk, filled, trees))
        hidden, cos, sin = (torch.cat(parts, dim=1) for parts in zip(*pieces, strict=True))
        cache = _TrunkCache()
        cache.last_layer = len(self._decoder.layers) - 1
        with suppress(_FilledError):
            self._decoder.layers[-1](hidden, position_embeddings=(cos, sin), past_key_values=cache)

        starts = torch.tensor([len(trunk.ids), *map(len, trees.values())]).cumsum(0).tolist()
        unseen, rows = torch.ones(len(reads), starts[-1], dtype=torch.bool), []
        for row, (block, text, _) in zip(unseen, reads, strict=True):
            tree, start = trees[block], starts[asked.index(block)]
            row[: trunk.ends[block]] = False
            row[start : start + len(tree)] = ~tree.sees[tree.node(text)]
            rows.append(start + tree.node(text))
        keys, values = (cached[0].transpose(0, 1) for cached in (cache.layers[-1].keys, cache.layers[-1].values))
        answers = torch.tensor([answers for _, _, answers in reads])
        return States(keys, values, hidden[0, rows], cos[0, rows], sin[0, rows], unseen, answers)

    def upper(self, batch: Sequence[States]) -> Tensor:
        """The final hidden state of every read of these videos, with gradients."""
        device = self.model.device

        def padded(name: str) -> Tensor:
            return pad_sequence([getattr(states, name).to(device) for states in batch], batch_first=True)

        cache, hidden = _FullCache(padded("keys").transpose(1, 2), padded("values").transpose(1, 2)), padded("hidden")
        mask = hidden.new_zeros(len(batch), 1, hidden.shape[1], cache.keys.shape[2])
        for row, states in zip(mask[:, 0], batch, strict=True):
            reads, tokens = states.unseen.shape
            row[:, tokens:] = -torch.inf
            row[:reads, :tokens].masked_fill_(states.unseen.to(device), -torch.inf)
        rotary = padded("cos"), padded("sin")
        hidden = self._decoder.layers[-1](
            hidden, attention_mask=mask, position_embeddings=rotary, past_key_values=cache
        )
        return self._decoder.norm(torch.cat([x[: len(states.hidden)] for x, states in zip(hidden, batch, strict=True)]))

    def margins(self, hidden: Tensor, answers: Tensor) -> Tensor:
        """log P(first answer) − log P(second). The rest of the vocabulary cancels out."""
        rows = self.model.get_output_embeddings().weight[answers].float()
        return (hidden.float() * (rows[:, 0] - rows[:, 1])).sum(dim=-1)

    def answer_logprobs(self, hidden: Tensor, answers: Tensor) -> Tensor:
        return self._head(hidden).log_softmax(dim=-1).gather(1, answers.to(hidden.device))

    def _fork(self, question: str, answers: Sequence[str]) -> tuple[list[int], list[int]]:
        """The tokens up to where the answers part, and each one's next. A published model's answers are one token."""
        texts = [self._tokenize(question + answer) for answer in answers]
        shared = next(place for place, (one, other) in enumerate(zip(*texts, strict=False)) if one != other)
        return texts[0][:shared], [text[shared] for text in texts]

    @contextmanager
    def _recording(self) -> Iterator[list[tuple[Tensor, ...]]]:
        last, recorder = self._decoder.layers[-1], _Recorder()
        self._decoder.layers[-1] = recorder
        try:
            yield recorder.pieces
        finally:
            self._decoder.layers[-1] = last
