"""The client against a faulty server on this machine that answers as vLLM's source says, and against a real one."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import numpy as np
import openai._base_client
import pytest

import topawr
from benchmarks.footage import TASK, moving_picture, write_video
from tests import child
from topawr.support.errors import TopawrError
from topawr.vlm import client, server
from topawr.vlm.loading import find_model

KEY = "sk-not-a-real-key-123"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply({"data": [{"id": "served"}]})

    def do_POST(self):
        state, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/tokenize":
            return self.reply({"tokens": [sum(map(ord, body["prompt"]))]}, 404 * ("old" in state.faults) or 200)
        with state.lock:
            state.requests.append((time.monotonic(), self.headers["Authorization"], body))
            state.busy += 1
            state.busiest = max(state.busiest, state.busy)
            failure = state.failures.pop(0) if state.failures else None
            state.lock.notify_all()
            if len(state.requests) > state.waits_after:  # or a slow machine would never have two at once
                state.lock.wait_for(lambda: state.busiest > 1, timeout=5)
        time.sleep(1 if failure == "hang" else 0.002)
        with state.lock:
            state.busy -= 1
        if "distrusts" in state.faults and "media_io_kwargs" in body:
            words = (
                "Per-request media_io_kwargs are disabled by default. Start the server with --trust-request-mm-kwargs"
            )
            return self.reply({"error": {"message": words}}, 400)
        if isinstance(failure, list):  # as Gemini and OpenAI word theirs
            return self.reply([{"error": failure[1]}], failure[0])
        if isinstance(failure, tuple):
            return self.reply({"error": {"message": f"No: {self.headers['Authorization']}"}}, *failure)
        return self.reply(self.completion(body, state.faults)) if failure is None else None

    def completion(self, body, faults):
        content = body["messages"][0]["content"]
        videos = [part["video_url"]["url"].count(",") for part in content if part["type"] == "video_url"]
        frames = sum(videos) + sum(part["type"] == "image_url" for part in content)
        frames = min(frames, 4) if "cuts" in faults else frames
        is_open = body.get("continue_final_message") and "closes" not in faults
        asked = (
            [" True", " False", " Yes", " No", " complete", " incomplete"] if "logprob_token_ids" in body else [" True"]
        )
        listed = [{"token": text, "logprob": -(number + 1) / frames} for number, text in enumerate(asked)]
        logprobs = {"content": [{"top_logprobs": listed}]} if body.get("logprobs") and "mute" not in faults else None
        text = "\n".join(f"Frame {number}: {number}" for number in range(2, frames + 1))
        usage = {"prompt_tokens": 40 + 10 * frames + (0 if is_open else 5)}
        ending = "length" if "thinks" in faults and body.get("max_tokens", 0) < 5000 else "stop"
        return {
            "choices": [{"message": {"content": text}, "logprobs": logprobs, "finish_reason": ending}],
            "usage": usage,
        }

    def reply(self, content, status=200, headers=()):
        body = json.dumps(content).encode()
        self.send_response(status)
        for key, value in {"Content-Length": len(body), "Content-Type": "application/json", **dict(headers)}.items():
            self.send_header(key, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serving(handler):
    state = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    state.faults, state.failures, state.requests, state.lock = set(), [], [], threading.Condition()
    state.busy, state.busiest, state.waits_after = 0, 0, np.inf
    state.url = f"http://127.0.0.1:{state.server_port}/v1"
    threading.Thread(target=state.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
    with state:
        yield state
        state.shutdown()


@pytest.fixture
def faulty(monkeypatch):
    monkeypatch.setattr(openai._base_client, "INITIAL_RETRY_DELAY", 0.001)
    with serving(Handler) as state:
        yield state


@pytest.fixture
def clip(tmp_path):
    return write_video(tmp_path / "clip.mp4", moving_picture(8, 64, 64), 2)


def test_log_probabilities_come_from_an_open_turn_with_every_frame_at_its_rate(faulty, clip):
    result = topawr.score(clip, TASK, server=faulty.url)
    np.testing.assert_allclose(result.logp, [-1 / 2, -1 / 4, -1 / 6, -1 / 8])
    body = faulty.requests[-1][2]
    assert (body["model"], body["max_tokens"], body["continue_final_message"]) == ("served", 1, True)
    assert body["media_io_kwargs"] == {"video": {"num_frames": -1, "fps": 2}}


def test_requests_are_counted_first_bounded_and_never_paid_for_twice(faulty, squares, capsys):
    faulty.waits_after = 3  # the probes come one at a time
    first = topawr.relabel(squares, server=faulty.url, reward="gvl", concurrency=3)
    assert "About 38 requests" in capsys.readouterr().err
    assert (len(faulty.requests), faulty.busiest in (2, 3)) == (38 + 3, True)
    again = topawr.relabel(squares, server=faulty.url, reward="gvl", out="elsewhere")
    assert (len(again.measured), len(faulty.requests)) == (14, 38 + 3)
    assert again.path.read_bytes() == first.path.read_bytes()


@pytest.mark.parametrize(
    ("fault", "reward", "message"),
    [
        ("closes", "topreward", "closes the user's turn"),
        ("distrusts", "topreward", "Start vLLM again with --trust-request-mm-kwargs"),
        ("mute", "topreward", "gives no log-probabilities"),
        ("cuts", "topreward", "cuts the frames: 6 frames take no more tokens than 4"),
        ("cuts", "gvl", "cuts the frames: 1, 2 and 8 pictures"),
        ("old", "topreward", "below the last of the tokens"),
    ],
)
def test_a_server_that_changes_the_question_is_reported_and_works_once_mended(fault, reward, message, faulty, clip):
    faulty.faults = {fault}
    with pytest.raises(TopawrError, match=message):
        topawr.score(clip, TASK, server=faulty.url, reward=reward)
    faulty.faults = set()
    mended = topawr.score(clip, TASK, server=faulty.url, reward=reward)
    assert mended.logp[-1] == -1 / 8 if reward == "topreward" else mended.progress[-1] > 0


def test_retries_honour_retry_after_and_outlast_errors_time_outs_and_hang_ups(faulty, clip, monkeypatch):
    monkeypatch.setenv(client.TIMEOUT_VARIABLE, "0.5")
    faulty.failures = [(429, {"Retry-After": "0.7"}), (503,), "hang", "hang up"]
    assert topawr.score(clip, TASK, server=faulty.url, reward="gvl").progress[-1] > 0
    (refused, *_), (retried, *_) = faulty.requests[:2]
    assert retried - refused >= 0.7


@pytest.mark.parametrize(
    ("failure", "requests", "message"),
    [
        ((500,), 1 + client.RETRIES, "a rerun continues"),
        ((401,), 1, "Set TOPAWR_API_KEY"),
        ((429, {"Retry-After": "9000"}), 1, "Wait"),
    ],
)
def test_retries_are_bounded(failure, requests, message, faulty, clip):
    faulty.failures = [failure] * 50
    with pytest.raises(TopawrError, match=message):
        topawr.score(clip, TASK, server=faulty.url, reward="gvl")
    assert len(faulty.requests) == requests


def test_one_reward_that_the_server_cannot_serve_does_not_stop_an_audits_others(faulty, squares):
    faulty.faults = {"mute"}
    result = topawr.audit(squares, server=faulty.url, reward="topreward,gvl", episodes="0-1", wordings="none")
    assert ([each.reward for each in result.findings], [each.reward for each in result.skipped]) == (
        ["gvl"],
        ["topreward"],
    )


def test_an_answer_that_was_cut_off_is_asked_for_again_with_more_room(faulty, clip, capsys):
    faulty.faults = {"thinks"}
    topawr.score(clip, TASK, server=faulty.url, reward="gvl")
    assert [request[2]["max_tokens"] for request in faulty.requests[-2:]] == [4096, 8192]
    assert "cut an answer off" in capsys.readouterr().err


def test_a_wait_in_the_replys_body_is_honoured_and_a_refused_setting_replaced(faulty, clip):
    faulty.failures = [[429, {"details": [{"retryDelay": "0.4s"}]}]] * (1 + client.RETRIES)
    faulty.failures += [[400, {"message": "Unsupported parameter: 'max_tokens' is not supported with this model."}]]
    topawr.score(clip, TASK, server=faulty.url, reward="gvl")
    assert faulty.requests[client.RETRIES + 1][0] - faulty.requests[client.RETRIES][0] >= 0.4
    assert {"max_tokens", "max_completion_tokens"} & faulty.requests[-1][2].keys() == {"max_completion_tokens"}


def test_a_bad_key_that_comes_back_as_a_400_stops_the_run_in_the_servers_words(faulty, squares):
    faulty.failures = [[400, {"message": "API key not valid."}]] * 50
    with pytest.raises(TopawrError, match=r"(?s)API key not valid.*TOPAWR_API_KEY"):
        topawr.relabel(squares, server=faulty.url, reward="gvl")
    assert len(faulty.requests) < 14


def test_the_key_is_sent_and_never_stored_or_logged(faulty, squares, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-meant-for-someone-else")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: Bearer sk-for-a-gateway")
    words = ["relabel", "--repo-id", squares, "--server", faulty.url, "--reward", "gvl", "--no-check", "--episodes"]
    runs = [cli(*words, "0")]
    monkeypatch.setenv(client.KEY_VARIABLE, KEY)
    runs.append(cli(*words, "1"))
    faulty.failures = [(401,)]
    runs.append(cli(*words, "2", "--json"))
    assert [run.exit_code for run in runs] == [0, 0, 2]
    assert {request[1] for request in faulty.requests} == {"Bearer none", f"Bearer {KEY}"}
    assert KEY not in "".join(run.stdout + run.stderr for run in runs)
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and KEY.encode() in file.read_bytes()]


def test_a_run_that_may_cost_money_is_agreed_to_first(faulty, clip, monkeypatch):
    monkeypatch.setenv(client.KEY_VARIABLE, KEY)
    assert [client.Client(url, 1).may_charge for url in (faulty.url, "https://models.invalid/v1")] == [False, True]
    monkeypatch.setattr(client.Client, "may_charge", True)
    with pytest.raises(TopawrError, match=r"(?s)About 4 requests.*at most 12.*--yes"):
        topawr.score(clip, TASK, server=faulty.url, reward="describe")
    assert not faulty.requests
    assert topawr.score(clip, TASK, server=faulty.url, reward="gvl", yes=True).frames


@pytest.mark.parametrize(
    "url", ["localhost:8000", f"http://me:{KEY}@127.0.0.1:1/v1", f"http://127.0.0.1:1/v1?key={KEY}"]
)
def test_an_address_with_a_key_in_it_is_refused_and_not_repeated(url):
    with pytest.raises(TopawrError, match="Write it like") as caught:
        client.Client(url, 1)
    assert KEY not in str(caught.value)


def test_transformers_serve_generates_as_the_model_does_here_and_is_refused_for_topreward(qwen, clip, monkeypatch):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{free.getsockname()[1]}"
    command = [Path(sys.executable).with_name("transformers"), "serve", qwen, "--device", "cpu", "--host", "127.0.0.1"]
    quiet = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    monkeypatch.setattr(server, "_MAX_TOKENS", 6)

    turn = [{"role": "user", "content": [{"type": "text", "text": TASK}]}]

    def is_up():
        assert process.poll() is None
        try:
            return httpx.get(f"{url}/health").is_success
        except httpx.TransportError:
            return False

    with subprocess.Popen([*command, "--port", url.rpartition(":")[2]], env=os.environ | quiet) as process:
        try:
            child.wait_until(is_up)
            body = {"model": str(qwen), "messages": turn, "max_tokens": 6, "temperature": 0}
            reply = client.Client(url, 1).chat(body)["choice"]["message"]["content"]
            with pytest.raises(TopawrError, match="no usable answer"):  # random weights keep to no form
                topawr.score(clip, TASK, server=url, model=qwen, reward="gvl")
            with pytest.raises(TopawrError, match=r"(?s)takes no video in an open turn.*vLLM"):
                topawr.score(clip, TASK, server=url, model=qwen)
        finally:
            process.kill()
    here = find_model(qwen, "cpu").load()
    inputs = here.processor.apply_chat_template(turn, add_generation_prompt=True, tokenize=True, return_tensors="pt")
    tokens = here.model.generate(inputs, max_new_tokens=6, do_sample=False)[0, inputs.shape[1] :]
    assert reply == here.processor.tokenizer.decode(tokens, skip_special_tokens=True) != ""
