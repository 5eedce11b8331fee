"""Loader processes that are spawned, as on macOS and Windows."""

import multiprocessing
import os
import signal
import subprocess
import sys
from pathlib import Path

from tests import child, tiny
from topawr.policies.checkpoint import saved_steps
from topawr.training import losses

SPAWNED = ("policy.type=keypoint", "dataset.inputs=null", "dataloader_multiprocessing_context=spawn", "num_workers=1")


def press_ctrl_c_as_the_worker_starts_and_later():
    """As a terminal does, for every process. The first press comes before the worker has imported anything."""
    start, forward = multiprocessing.context.SpawnProcess.start, losses.PerSampleLoss.forward
    presses = iter([False, False, True])

    def starting(worker):
        start(worker)
        os.kill(worker.pid, signal.SIGINT)

    def pressing(*given):
        if next(presses, False):
            os.killpg(0, signal.SIGINT)
        return forward(*given)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    multiprocessing.context.SpawnProcess.start, losses.PerSampleLoss.forward = starting, pressing


def test_ctrl_c_still_saves_a_checkpoint():
    words = [*tiny.words(tiny.SQUARES), *SPAWNED, "preload_frames=false", "steps=50", "output_dir=run"]
    with child.Command("train", *words, before=press_ctrl_c_as_the_worker_starts_and_later) as command:
        command.wait()
        assert "Traceback" not in command.errors
    assert saved_steps(Path("run"))[-1].name == "000003"


def test_frames_in_memory_are_not_copied_to_workers(monkeypatch):
    started = []
    monkeypatch.setattr(multiprocessing.context.SpawnProcess, "start", started.append)
    assert tiny.train(tiny.SQUARES, *SPAWNED, "preload_frames=true").runs[0].steps == 4
    assert not started


def test_a_worker_does_not_load_lerobot():
    code = "import sys, topawr.training.samples; print('lerobot' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip() == "False"
