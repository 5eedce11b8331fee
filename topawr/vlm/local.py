"""Any `transformers` image-text model, through its own processor: one forward pass for each prefix."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import PreTrainedModel, ProcessorMixin

from topawr.support.devices import is_out_of_memory
from topawr.support.errors import MemoryFullError, TopawrError, first_line
from topawr.vlm.family import WORDS, resized
from topawr.vlm.form import FormFiller, Vocabulary
from topawr.vlm.fusion import fuse_patch_embedding
from topawr.vlm.model import Advance, Form, Query, Reel, Snippet, Turn, Vlm, ignore, plain

# The most frames of an episode that such a model, or a server, is shown. The work grows with their square.
_MAX_FRAMES = 64
_RETRY_TEMPERATURE = 0.7


def out_of_memory(device: torch.device) -> MemoryFullError:
    return MemoryFullError(
        f"The model ran out of memory on {device}.",
        "Close other programs. For labels and scores, a smaller --model or --frame-size, or --bits 4, needs less.",
    )


def marks_each_block(processor: ProcessorMixin) -> bool:
    """Qwen3-VL's processor, which Qwen3.5 shares, puts vision markers around each block, so the template's must go."""
    return any(kind.__name__ == "Qwen3VLProcessor" for kind in type(processor).__mro__)


class LocalModel(Vlm):
    # A prefix every second frame, as Qwen3-VL has, halves the work.
    frames_per_block = 2

    def __init__(self, model: PreTrainedModel, processor: ProcessorMixin, frame_size: int | None = None) -> None:
        self.model = fuse_patch_embedding(model)
        self.processor = processor
        self._frame_size = frame_size or 640

    def max_frames(self, height: int, width: int) -> int:
        frames = self.shrink(np.zeros((height, width, 3), np.uint8))[None]
        one, two = (self._video_inputs(frames[[0] * n], [3599.0] * n, "")["input_ids"].shape[1] for n in (2, 4))
        context = getattr(self.model.config.get_text_config(), "max_position_embeddings", 32_768)
        return int(np.clip((context - 256 - one) // max(1, two - one) + 1, 2, _MAX_FRAMES // 2)) * 2

    def shrink(self, frame: NDArray[np.uint8]) -> NDArray[np.uint8]:
        scale = min(1.0, self._frame_size / max(frame.shape[:2]))
        return resized(frame, max(1, round(frame.shape[0] * scale)), max(1, round(frame.shape[1] * scale)))

    @torch.inference_mode()
    def ask(self, reel: Reel, queries: Sequence[Query], advance: Advance = ignore) -> list[NDArray[np.float32]]:
        ends = [[(n + 1) * self.frames_per_block for n in query.blocks(self.frames_per_block)] for query in queries]
        frames, work = np.stack([self.shrink(frame) for frame in reel.frames]), sum(map(sum, ends))
        results = []
        for query, its_ends in zip(queries, ends, strict=True):
            rows = []
            for end in its_ends:
                rows.append(self._answer(frames[list(query.order[:end])], query.times[:end], query))
                advance(end / work)
            results.append(np.array(rows, np.float32))
        return results

    @torch.inference_mode()
    def generate(self, reel: Reel, parts: Sequence[str | int], form: Form, attempt: int = 0) -> str:
        filler = FormFiller(form, self.processor.tokenizer, self._vocabulary, self._stops)
        turn = Turn(tuple(plain(part) if isinstance(part, str) else part for part in parts), filler.most_tokens)
        return self.processor.tokenizer.decode(self._reply(reel, turn, attempt, [filler]), skip_special_tokens=True)

    @torch.inference_mode()
    def chat(self, reel: Reel, turn: Turn, attempt: int = 0) -> str:
        tokens = self._reply(reel, turn, attempt, [])
        if tokens[-1] not in self._stops:  # its last number may have lost a digit
            return ""
        return self.processor.tokenizer.decode(tokens[:-1], skip_special_tokens=True)

    @property
    def _stops(self) -> list[int]:
        return np.ravel(self.model.generation_config.eos_token_id or self.processor.tokenizer.eos_token_id).tolist()

    def _reply(self, reel: Reel, turn: Turn, attempt: int, constraints: list[FormFiller]) -> list[int]:
        sampling = {"do_sample": True, "temperature": _RETRY_TEMPERATURE} if attempt else {"do_sample": False}
        with self._explained():
            inputs = self._turn_inputs(reel, turn)
            torch.manual_seed(attempt)
            output = self.model.generate(
                **inputs,
                **sampling,
                logits_processor=constraints,
                max_new_tokens=turn.most_tokens,
                eos_token_id=self._stops,
            )
        return output[0, inputs["input_ids"].shape[1] :].tolist()

    def _turn_inputs(self, reel: Reel, turn: Turn) -> dict[str, Any]:
        """A model that takes a video frame by frame gets a snippet as pictures."""
        parts = list(turn.parts)
        if self.frames_per_block == 1 or getattr(self.processor, "video_processor", None) is None:
            parts = [piece for part in parts for piece in (part.order if isinstance(part, Snippet) else [part])]
        content = [
            {"type": "text", "text": x}
            if isinstance(x, str)
            else {"type": "video" if isinstance(x, Snippet) else "image"}
            for x in parts
        ]
        system = [{"role": "system", "content": [{"type": "text", "text": turn.system}]}] if turn.system else []
        messages = [*system, {"role": "user", "content": content}]
        # A model that may think first would open its thoughts here, and a form would be filled in inside them.
        direct = {"enable_thinking": False} if "enable_thinking" in str(self.processor.chat_template) else {}
        text = self.processor.apply_chat_template(messages, tokenize=False, add_generation_prompt=True, **direct)
        for snippet in (part for part in parts if isinstance(part, Snippet)):
            frames = np.stack([self.shrink(reel.frames[number]) for number in snippet.order])
            metadata = {"fps": 1, "frames_indices": list(range(len(frames))), "total_num_frames": len(frames)}
            return self._processed_video(text, frames, metadata)
        return self._image_inputs(reel, [part for part in parts if not isinstance(part, str | Snippet)], text)

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary.of(self.processor.tokenizer)

    def _tokenize(self, text: str) -> list[int]:
        return self.processor.tokenizer(text, add_special_tokens=False)["input_ids"]

    def _answer(self, frames: NDArray[np.uint8], times: Sequence[float], query: Query) -> list[float]:
        question = plain(query.question)
        asked = len(self._tokenize(question))
        # Answers of one token share a pass: its logits before the last token do not depend on that token.
        tables: dict[tuple[int, ...], torch.Tensor] = {}
        values = []
        for answer in query.answers:
            tokens = self._tokenize(question + answer)[asked:]
            if tuple(tokens[:-1]) not in tables:
                with self._explained():
                    inputs = self._video_inputs(frames, times, question + answer)
                    logits = self._logits(inputs, len(tokens) + 1)
                tables[tuple(tokens[:-1])] = logits[:-1].log_softmax(dim=-1)
            values.append(float(tables[tuple(tokens[:-1])][range(len(tokens)), tokens].sum()))
        return values

    def _logits(self, inputs: dict[str, Any], count: int) -> torch.Tensor:
        """Of the last `count` tokens."""
        hidden: list[torch.Tensor] = []
        with self.model.get_output_embeddings().register_forward_pre_hook(lambda _, given: hidden.append(given[0])):
            rounded = self.model(**inputs, logits_to_keep=count).logits[0, -count:].float()
        exact = self._head(hidden[0][0, -count:]) if hidden else rounded
        # Some models do more to their logits than the head does.
        return exact if exact.shape == rounded.shape and torch.allclose(exact, rounded, 0.01, 0.05) else rounded

    def _head(self, hidden: torch.Tensor) -> torch.Tensor:
        # Logits rounded to bfloat16 move in steps of 0.125, as large as the changes that we measure.
        weights = self.model.get_output_embeddings().weight
        return torch.cat([hidden.float() @ rows.float().T for rows in weights.split(16_384)], dim=-1)

    def _video_inputs(self, frames: NDArray[np.uint8], times: Sequence[float], text: str) -> dict[str, Any]:
        """For an unclosed user turn. A model that knows no videos gets the frames as pictures."""
        as_video = getattr(self.processor, "video_processor", None) is not None
        media = [{"type": "video"}] if as_video else [{"type": "image"}] * len(frames)
        with self._explained():
            turn = [{"role": "user", "content": [*media, {"type": "text", "text": WORDS}]}]
            opening = self.processor.apply_chat_template(turn, tokenize=False).partition(WORDS)[0]
            if not as_video:
                return self._processed(opening + text, images=[list(frames)])
            ticks = [round(time * 1000) for time in times]
            metadata = {"fps": 1000, "frames_indices": ticks, "total_num_frames": ticks[-1] + 1}
            return self._processed_video(opening + text, frames, metadata)

    def _processed_video(self, text: str, frames: NDArray[np.uint8], metadata: dict[str, Any]) -> dict[str, Any]:
        if marks_each_block(qwen := self.processor):
            text = text.replace(qwen.vision_start_token + qwen.video_token + qwen.vision_end_token, qwen.video_token)
        return self._processed(text, videos=[frames], video_metadata=[metadata], do_sample_frames=False)

    def _image_inputs(self, reel: Reel, shown: list[int], text: str) -> dict[str, Any]:
        return self._processed(text, images=[[self.shrink(reel.frames[n]) for n in shown]] if shown else None)

    def _processed(self, text: str, **media: Any) -> dict[str, Any]:
        has_start = text.startswith(self.processor.tokenizer.bos_token or "\0")
        inputs = self.processor(text=[text], **media, add_special_tokens=not has_start, return_tensors="pt")
        inputs.pop("video_metadata", None)
        return dict(inputs.to(self.model.device, self.model.dtype))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, MemoryError, ValueError, TypeError, IndexError) as error:
            if is_out_of_memory(error):
                raise out_of_memory(self.model.device) from error
            raise TopawrError(
                f"This {self.model.config.model_type} model cannot take these frames: {first_line(error)}.",
                "Give --model a Qwen3-VL, Molmo2 or SmolVLM2 model, or another that takes several pictures.",
            ) from error
