"""Does `relabel` find each kind of fault that is planted in real recordings, and at the right time?

    python -m benchmarks.findings

Each copy of a recording has a fault in a third of its episodes. Seeds from 100 up are for tuning.
"""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import chdir
from pathlib import Path

import numpy as np
import typer

import topawr
from benchmarks.faults import Seconds, Source
from benchmarks.planted import RECORDINGS
from topawr.checks.recording import read_recording
from topawr.checks.registry import run_checks
from topawr.data.dataset import open_dataset
from topawr.labels.findings import Finding
from topawr.support.console import quiet

WITHIN_S = 0.5
_PROGRESS = ("idle", "undone", "unfinished")
_CAMERA = ("camera_dark", "camera_frozen", "camera_blurred")
_ARM = ("regrasp", "frames_dropped", "joint_jump", "joint_stuck", "duplicate", "unusual")
# What each recording can have. The CR5 has one camera, on its arm, and is commanded by speeds.
KINDS = {
    "so100_ball_v20": (*_PROGRESS, *_CAMERA, "camera_swapped", "camera_moved", *_ARM, "joint_not_following"),
    "cr5_banana_v21": (*_PROGRESS, *_CAMERA, *_ARM),
    "bi_so101_v30_no_video": (*_ARM, "joint_not_following"),
}


def is_on_time(found: Seconds, planted: Seconds, length: float) -> bool:
    """Both ends count. None is the whole episode, which is `length` seconds long."""
    return bool(np.abs(np.subtract(found or (0, length), planted or (0, length))).max() <= WITHIN_S)


def findings_in(root: Path, needs_reward: bool = True) -> list[Finding]:
    """Without a reward, which takes most of the time and needs a camera, it runs only `relabel`'s other checks."""
    dataset = open_dataset(str(root))
    with quiet():
        if dataset.cameras and needs_reward:
            return topawr.relabel(root, reward="fitted").findings
        return run_checks(read_recording(dataset, dataset.episodes, dataset.cameras, {}))


def copies(source: Source, kinds: Sequence[str], each: int, seed: int) -> Iterator[tuple[Path, dict]]:
    """Each copy, with the kind and the time of the fault in each of its changed episodes."""
    rng, size = np.random.default_rng(seed), min(len(source.demos) // 3, len(kinds))
    order = [kind for kind in kinds if kind in _PROGRESS] * each
    order += rng.permutation([kind for kind in kinds if kind not in _PROGRESS]).tolist() * each
    for start in range(0, len(order), size):
        changed, planted = {}, {}
        for kind, index in zip(order[start : start + size], rng.permutation(len(source.demos) - 1) + 1, strict=False):
            changed[int(index)], seconds = getattr(source, kind)(source.take(index), rng)
            planted[int(index)] = kind, seconds
        yield source.write(Path(f"copy-{seed}-{start}"), changed, Path("untouched")), planted


def main(data: Path = RECORDINGS[0].parent, each: int = 5, seed: int = 0, only: str = "") -> None:
    """`each` faults of every kind go into each recording whose name holds `only`."""
    total, named, timed, new, clean = Counter(), Counter(), Counter(), 0, 0
    for name, kinds in KINDS.items():
        if only not in name:
            continue
        source = Source(open_dataset(str((data / name).resolve())))
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            before = {(x.episode, x.kind) for x in findings_in(source.write(Path("plain"), {}, Path("untouched")))}
            for root, planted in copies(source, kinds, each, seed):
                findings = findings_in(root, any(kind in _PROGRESS for kind, _ in planted.values()))
                lengths = [episode.length / episode.fps for episode in open_dataset(str(root)).episodes]
                for index, (kind, seconds) in planted.items():
                    own = [x.seconds for x in findings if (x.episode, x.kind) == (index, kind)]
                    is_timed = any(is_on_time(found, seconds, lengths[index]) for found in own)
                    total[kind], named[kind] = total[kind] + 1, named[kind] + bool(own)
                    timed[kind] += is_timed
                    if not is_timed:
                        print(f"{name}, episode {index}: {kind} at {seconds} was found at {own}", flush=True)
                others = [x for x in findings if (x.episode, x.kind) not in before and x.episode not in planted]
                print(*(f"{name}, unchanged: {x.line()}\n" for x in others), sep="", end="", flush=True)
                new += len({x.episode for x in others})
                clean += len(source.demos) - len(planted)
    print(f"\n| Kind | Planted | Found | Found within {WITHIN_S} s |\n|---|---|---|---|")
    for kind in sorted(total):
        print(f"| `{kind}` | {total[kind]} | {named[kind]} | {timed[kind]} |")
    print(f"| All | {total.total()} | {named.total()} | {timed.total()} ({timed.total() / total.total():.0%}) |")
    print(f"\nOf {clean} unchanged episodes in the copies, {new} got a finding that they did not have before.")


if __name__ == "__main__":
    typer.run(main)
