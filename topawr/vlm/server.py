"""A model behind an OpenAI-compatible server. Servers change a prompt without saying so, so each is tested first."""

import base64
import hashlib
import io
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from topawr.support.console import warn
from topawr.support.errors import TopawrError
from topawr.support.threads import threads
from topawr.vlm.client import KEY_VARIABLE, Client, RefusedError
from topawr.vlm.model import Advance, Form, Query, Reel, Snippet, Turn, Vlm, ignore, plain

_MAX_FRAMES = 64
# Qwen3-VL's processor shrinks every frame of a clip with more pixels than this.
_MAX_PIXELS = 25_165_824
# Models that think before they answer count that against the limit.
_MAX_TOKENS = 4096
_OPEN_TURN = {"continue_final_message": True, "add_generation_prompt": False}
_TRUST = "--trust-request-mm-kwargs"
_VLLM_FLAGS = f"""{_TRUST} --media-io-kwargs '{{"video": {{"num_frames": -1}}}}'"""
_USE_VLLM = "Serve the model with vLLM, or use a reward that only generates: --reward gvl or describe."


@dataclass(frozen=True)
class ServerSource:
    client: Client
    name: str

    @property
    def revision(self) -> str:
        """Servers do not name their weights. The address is hashed, since label files are shared."""
        return "server-" + hashlib.sha256(self.client.url.encode()).hexdigest()[:12]

    def load(self, frame_size: int | None = None) -> "ServerModel":
        return ServerModel(self.client, self.name, frame_size or 640)


def find_server(url: str, model: str | None, concurrency: int) -> ServerSource:
    client = Client(url, concurrency)
    names = [model] if model else client.models()
    if len(names) != 1:
        raise TopawrError(
            f"{client.url} offers {len(names)} models.", f"Name one with --model: {', '.join(names[:20])}"
        )
    return ServerSource(client, names[0])


class ServerModel(Vlm):
    frames_per_block = 2

    def __init__(self, client: Client, name: str, frame_size: int) -> None:
        self.concurrency, self.cancelled = client.concurrency, client.cancelled
        self._client = client
        self._name = name
        self._frame_size = frame_size
        self._testing = threading.Lock()
        self._turn_stays_open = False
        self._pictures_kept = 2
        self._tokens: dict[str, int | None] = {}

    def max_frames(self, height: int, width: int) -> int:
        pixels = height * width * min(1.0, self._frame_size / max(height, width)) ** 2
        return int(np.clip(_MAX_PIXELS // pixels, 4, _MAX_FRAMES)) // 2 * 2

    def shrink(self, frame: NDArray[np.uint8]) -> NDArray[np.uint8]:
        picture = Image.fromarray(frame)
        picture.thumbnail((self._frame_size, self._frame_size))
        return np.asarray(picture)

    def ask(self, reel: Reel, queries: Sequence[Query], advance: Advance = ignore) -> list[NDArray[np.float32]]:
        with self._testing:
            if not self._turn_stays_open:
                self._require_open_turn(reel, queries[0])
            for answer in {answer for query in queries for answer in query.answers} - self._tokens.keys():
                self._tokens[answer] = self._client.token(self._name, answer)
        ends = [[(n + 1) * self.frames_per_block for n in query.blocks(self.frames_per_block)] for query in queries]
        results = []
        for query, its_ends in zip(queries, ends, strict=True):
            bodies = [self._prefix(reel, query, end) for end in its_ends]
            with threads(self.concurrency) as pool:
                answers = list(pool.map(self._client.chat, bodies))
            counts = sorted({(end, answer["prompt_tokens"]) for end, answer in zip(its_ends, answers, strict=True)})
            for (shorter, before), (longer, after) in pairwise(counts):
                if after <= before:
                    for body in bodies:  # or a restarted server would be blamed for these answers
                        self._client.forget(body)
                    raise self._cuts_frames(f"{longer} frames take no more tokens than {shorter}")
            results.append(np.array([self._logprobs(answer, query.answers) for answer in answers], np.float32))
            for body in compress(bodies, np.isinf(results[-1]).any(axis=1)):  # a newer server may list them
                self._client.forget(body)
            advance(len(its_ends) / sum(map(len, ends)))
        return results

    def generate(self, reel: Reel, parts: Sequence[str | int], form: Form, attempt: int = 0) -> str:
        plain_parts = tuple(plain(part) if isinstance(part, str) else part for part in parts)
        return self.chat(reel, Turn(plain_parts, _MAX_TOKENS * 2**attempt), attempt)

    def chat(self, reel: Reel, turn: Turn, attempt: int = 0) -> str:
        """vLLM needs no flag for a snippet: left alone, it takes up to 32 frames to be a second apart."""
        shown = [part for part in turn.parts if not isinstance(part, str | Snippet)]
        with self._testing:
            if len(shown) > self._pictures_kept:
                self._require_pictures_kept(len(shown))
        options = {"temperature": 0.7 if attempt else 0, "max_tokens": turn.most_tokens}
        answer = self._client.chat(self._turn(reel, turn.parts, turn.system) | options, attempt)
        if answer["choice"].get("finish_reason") == "length":  # its last number may have lost a digit
            warn(f"The server cut an answer off at {options['max_tokens']} tokens, so it is not used.")
            return ""
        content = (answer["choice"].get("message") or {}).get("content")
        return content if isinstance(content, str) else ""

    def _turn(self, reel: Reel, parts: Sequence[str | int | Snippet], system: str = "") -> dict[str, Any]:
        user = {"role": "user", "content": [self._content(reel, part) for part in parts]}
        return {"model": self._name, "messages": [{"role": "system", "content": system}, user] if system else [user]}

    def _content(self, reel: Reel, part: str | int | Snippet) -> dict[str, Any]:
        if isinstance(part, str):
            return {"type": "text", "text": part}
        if isinstance(part, Snippet):
            frames = ",".join(self._jpeg(reel, number) for number in part.order)
            return {"type": "video_url", "video_url": {"url": f"data:video/jpeg;base64,{frames}"}}
        return {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{self._jpeg(reel, part)}"}}

    def _prefix(self, reel: Reel, query: Query, end: int) -> dict[str, Any]:
        body = self._turn(reel, [Snippet(query.order[:end]), plain(query.question)])
        # Left alone, vLLM keeps the first 32 frames and takes them to be a second apart. Newer
        # releases lift that limit only when they are started with it lifted.
        rate = round(1 / (query.times[1] - query.times[0] or 1), 3)
        body |= _OPEN_TURN | {"media_io_kwargs": {"video": {"num_frames": -1, "fps": rate}}}
        body |= {"max_tokens": 1, "temperature": 0, "logprobs": True, "top_logprobs": 20}
        tokens = [self._tokens.get(answer) for answer in query.answers]
        return body | ({} if None in tokens else {"logprob_token_ids": tokens})

    def _jpeg(self, reel: Reel, number: int) -> str:
        if (number,) not in reel.encoded:
            content = io.BytesIO()
            Image.fromarray(self.shrink(reel.frames[number])).save(content, "JPEG", quality=92)
            reel.encoded[number,] = base64.b64encode(content.getvalue()).decode()
        return reel.encoded[number,]

    def _logprobs(self, answer: dict[str, Any], answers: Sequence[str]) -> list[float]:
        try:
            listed = answer["choice"]["logprobs"]["content"][0]["top_logprobs"]
            values = {entry["token"]: float(entry["logprob"]) for entry in listed}
        except (KeyError, IndexError, TypeError, ValueError):
            values = {}
        if not values:
            raise TopawrError(f"{self._client.url} gives no log-probabilities.", _USE_VLLM)
        # vLLM writes -9999 for minus infinity.
        return [values[text] if values.get(text, -np.inf) > -9999 else -np.inf for text in answers]

    def _require_open_turn(self, reel: Reel, query: Query) -> None:
        """An open turn is shorter than a closed one by the template's closing tokens."""
        body = self._prefix(reel, query, self.frames_per_block)
        try:
            opened = self._client.chat(body, keep=False)
            closed = self._client.chat({key: body[key] for key in body if key not in _OPEN_TURN}, keep=False)
        except RefusedError as error:
            if "media_io_kwargs" in error.cause and _TRUST in error.cause:
                cause = f"{self._client.url} does not let a request say its video's frame rate."
                raise TopawrError(cause, f"Start vLLM again with {_VLLM_FLAGS}") from error
            cause = f"The server takes no video in an open turn with log-probabilities. {error.cause}"
            raise TopawrError(cause, _USE_VLLM) from error
        self._logprobs(opened, query.answers)
        if not (opened["prompt_tokens"] and closed["prompt_tokens"]):
            raise TopawrError(f"{self._client.url} counts no tokens, so its prompt cannot be checked.", _USE_VLLM)
        if opened["prompt_tokens"] >= closed["prompt_tokens"]:
            cause = f"{self._client.url} closes the user's turn, which takes TOPReward's VOC from 0.95 to 0.50."
            raise TopawrError(cause, _USE_VLLM)
        self._turn_stays_open = True

    def _require_pictures_kept(self, count: int) -> None:
        """Each picture must add as many tokens as the second one does."""
        grey = Reel(np.full((1, 64, 64, 3), 128, np.uint8))
        bodies = [self._turn(grey, [*[0] * n, "Say OK."]) | {"max_tokens": 16} for n in (1, 2, count)]
        try:
            one, two, many = (self._client.chat(body)["prompt_tokens"] for body in bodies)
        except RefusedError as error:  # and so would every episode be
            remedy = f"Check --model and {KEY_VARIABLE}, and that the server takes {count} pictures at once."
            raise TopawrError(error.cause, remedy) from error
        if not (one and two and many):
            warn(f"{self._client.url} counts no tokens, so it cannot be checked for dropping frames.")
        elif two <= one or many < one + (count - 1.5) * (two - one):
            for body in bodies:
                self._client.forget(body)
            raise self._cuts_frames(f"1, 2 and {count} pictures take {one}, {two} and {many} tokens")
        self._pictures_kept = count

    def _cuts_frames(self, evidence: str) -> TopawrError:
        return TopawrError(
            f"{self._client.url} cuts the frames: {evidence}.",
            """Raise its limit (vLLM: --media-io-kwargs '{"video": {"num_frames": -1}}'), or lower --fps.""",
        )
