"""Requests to an OpenAI-compatible server. Every answer is kept, so that none is paid for twice."""

import hashlib
import ipaddress
import json
import os
import re
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import openai

from topawr.support.errors import EpisodeError, TopawrError, first_line
from topawr.support.files import write_json
from topawr.support.workspace import OUTPUTS

# Not OPENAI_API_KEY: that key must not go to whichever server is named.
KEY_VARIABLE = "TOPAWR_API_KEY"
TIMEOUT_VARIABLE = "TOPAWR_SERVER_TIMEOUT"
RETRIES = 5
_TIMEOUT_S, _LONGEST_WAIT_S = 300, 120
# OpenAI's take the limit under another name, and no temperature.
_REASONING_MODELS = {"max_tokens": "max_completion_tokens", "temperature": None}


class RefusedError(EpisodeError):
    """The server is well, but will not answer this request."""


class Client:
    def __init__(self, url: str, concurrency: int) -> None:
        try:
            parts = urlsplit(url.strip())
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
            valid = valid and not (parts.username or parts.password or parts.query)
        except ValueError:
            valid = False
        if not valid:  # the address is not repeated: it may hold a key
            remedy = f"Write it like http://localhost:8000/v1, and put a key in {KEY_VARIABLE}, not in the address."
            raise TopawrError("Cannot use that --server.", remedy)
        path = parts.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        self.url = f"{parts.scheme}://{parts.netloc}{path}"
        self.concurrency = concurrency
        self._host = str(parts.hostname)
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        try:
            timeout = float(os.environ.get(TIMEOUT_VARIABLE, _TIMEOUT_S))
        except ValueError as error:
            raise TopawrError(f"{TIMEOUT_VARIABLE} is not a number.", "Give it in seconds.") from error
        if not self._key.isascii() or not self._key.isprintable():
            raise TopawrError(f"{KEY_VARIABLE} holds a character that no key has.", "Set it again.")
        # The library would add the OPENAI_* variables' organisation and headers to every request.
        hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("OPENAI_")}
        try:
            self._api = openai.OpenAI(
                base_url=self.url, api_key=self._key or "none", timeout=timeout, max_retries=RETRIES
            )
            self._patient = self._api.with_options(max_retries=0)
        finally:
            os.environ.update(hidden)
        self.cancelled = threading.Event()
        # Settings that this server refused, and what it takes in their place.
        self._instead: dict[str, str | None] = {}
        self._slots = threading.BoundedSemaphore(concurrency)

    @property
    def may_charge(self) -> bool:
        """It takes a key, and is not this machine."""
        with suppress(ValueError):
            return bool(self._key) and not ipaddress.ip_address(self._host).is_loopback
        return bool(self._key) and self._host != "localhost"

    def models(self) -> list[str]:
        return [str(model.get("id")) for model in self._send("/models", None).get("data") or []]

    def token(self, model: str, text: str) -> int | None:
        """From vLLM's /tokenize, if there is one and the text is one token."""
        body = {"model": model, "prompt": text, "add_special_tokens": False}
        with suppress(TopawrError, ValueError, KeyError, TypeError):
            (token,) = self._send(self.url.removesuffix("/v1") + "/tokenize", body)["tokens"]
            return int(token)
        return None

    def chat(self, body: dict[str, Any], attempt: int = 0, keep: bool = True) -> dict[str, Any]:
        """`keep=False` is for questions about the server itself, whose answers change when it is restarted."""
        path = self._kept(body, attempt)
        if keep:
            with suppress(OSError, ValueError):
                return json.loads(path.read_bytes())
        reply = self._completion(body)
        choices = reply.get("choices")
        if not (isinstance(choices, list) and choices and isinstance(choices[0], dict)):
            raise RefusedError(f"{self.url} gave a reply with no answer in it.", "Run again, or see the server's log.")
        answer = {"choice": choices[0], "prompt_tokens": (reply.get("usage") or {}).get("prompt_tokens")}
        if keep:
            write_json(path, json.loads(self._masked(json.dumps(answer))))
        return answer

    def forget(self, body: dict[str, Any]) -> None:
        self._kept(body, 0).unlink(missing_ok=True)

    def _kept(self, body: dict[str, Any], attempt: int) -> Path:
        digest = hashlib.sha256(json.dumps([self.url, body, attempt], sort_keys=True).encode()).hexdigest()
        return OUTPUTS / "cache/answers" / digest[:2] / f"{digest[2:34]}.json"

    def _completion(self, body: dict[str, Any]) -> dict[str, Any]:
        sent = {name: value for key, value in body.items() if (name := self._instead.get(key, key))}
        try:
            return self._send("/chat/completions", sent)
        except RefusedError as error:
            named = [
                key for key in _REASONING_MODELS if key in sent and re.search(f"Unsupported.*'{key}'", error.cause)
            ]
            if not named:
                raise
        self._instead[named[0]] = _REASONING_MODELS[named[0]]
        return self._completion(body)

    def _request(self, path: str, body: dict[str, Any] | None) -> object:
        """Gemini gives the wait after a 429 in the reply's body, and it is longer than the library's back-off."""
        api = self._api
        for waits_left in reversed(range(RETRIES)):
            with self._slots:
                if self.cancelled.is_set():
                    break
                try:
                    return api.post(path, body=body, cast_to=object) if body else api.get(path, cast_to=object)
                except openai.RateLimitError as error:
                    delay = re.search(r"retryDelay\W+([\d.]+)s", str(error.body))
                    if not (delay and waits_left and float(delay[1]) <= _LONGEST_WAIT_S):
                        raise
                    self.cancelled.wait(float(delay[1]))
                    api = self._patient
        raise TopawrError("The run was stopped.", "A rerun continues.")

    def _send(self, path: str, body: dict[str, Any] | None) -> dict[str, Any]:
        """The library retries time-outs, 408, 409, 429 and 5xx, with a back-off that honours Retry-After."""
        again = "Finished work is kept, and a rerun continues."
        try:
            reply = self._request(path, body)
        except openai.APIStatusError as error:
            cause = f"{self.url} answered {error.status_code}: {self._masked(_message(error))[:300]}."
            if error.status_code in (400, 413, 422):
                raise RefusedError(cause, "See the server's limits; a lower --fps or --frame-size may fit.") from None
            remedies = dict.fromkeys((401, 403), f"Set {KEY_VARIABLE} to a valid key.")
            remedies |= {404: "Check --model, and the address, which usually ends in /v1."}
            remedies |= {429: f"Wait, or lower --concurrency. {again}"}
            raise TopawrError(cause, remedies.get(error.status_code, f"See the server's log. {again}")) from None
        except openai.APITimeoutError:
            raise TopawrError(f"{self.url} does not answer in time.", f"Raise {TIMEOUT_VARIABLE}. {again}") from None
        except (openai.APIError, ValueError) as error:
            cause = f"{self.url} gives no usable answer: {self._masked(first_line(error))}."
            raise TopawrError(cause, f"Check the address, and that the server is running. {again}") from None
        if not isinstance(reply, dict):
            raise TopawrError(f"{self.url} does not speak OpenAI's protocol.", "The address usually ends in /v1.")
        return reply

    def _masked(self, text: str) -> str:
        """Some servers repeat the key in their errors."""
        return text.replace(self._key, "***") if len(self._key) >= 8 else text


def _message(error: openai.APIStatusError) -> str:
    """Servers nest it each in their own way."""
    body = error.body
    while isinstance(body, list | dict) and body:
        body = body[0] if isinstance(body, list) else body.get("message") or body.get("error") or body.get("detail")
    return " ".join(str(body or error.message).split()).rstrip(".")
