"""Draws the README's moving picture and the map in docs/failing.md, from one seed of `benchmarks.rounds`.

    python -m docs.tools.trials outputs/gains/rounds/3

It shows the first starting positions as they come. None is chosen.
"""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import typer
from numpy.typing import NDArray
from PIL import Image

import topawr
from topawr.diagnosis.evidence import recorded_trials, rollouts_of
from topawr.rounds.folder import Folder
from topawr.rounds.rounds import best_round, finished_rounds
from topawr.sim import camera
from topawr.trials.plan import read_log

_PICTURES = Path(__file__).parents[1] / "pictures"
_TITLES = ("First policy", "After three rounds")
_POSITIONS, _SECONDS, _EVERY, _LAST_FRAME_TICKS = 3, 9.0, 4, 6


def main(seed_folder: Path) -> None:
    folder = Folder(seed_folder / "rounds-demonstrations")
    shutil.copyfile(folder.trials(0) / "starts-1.jpg", _PICTURES / "map.jpg")
    policies = [folder.policy(0), best_round(finished_rounds(folder)).policy]
    with TemporaryDirectory() as scratch:
        log = read_log(topawr.evaluate("sim", _POSITIONS, policies, out=scratch, time_limit=_SECONDS).output_dir)
        rollouts = rollouts_of(log)
        assert rollouts
        films = {}
        for trial, episode in recorded_trials(log, rollouts):
            frames = episode.footage(camera.KEY).read(range(0, episode.length, _EVERY))
            ending = "success" if trial.succeeded else "failure"
            films[trial.slot] = [_titled(frame, _TITLES[trial.policy]) for frame in frames]
            films[trial.slot].append(_titled(frames[-1], f"{_TITLES[trial.policy]}: {ending}"))
    pictures = []
    for position in range(_POSITIONS):
        pair = films[position, 0], films[position, 1]
        for tick in range(max(map(len, pair)) + _LAST_FRAME_TICKS):
            pictures.append(Image.fromarray(np.hstack([film[min(tick, len(film) - 1)] for film in pair])))
    first, *others = (picture.quantize(32, Image.Quantize.FASTOCTREE) for picture in pictures)
    first.save(_PICTURES / "before-after.gif", save_all=True, append_images=others, duration=100, loop=0)


def _titled(frame: NDArray, title: str) -> NDArray:
    picture = cv2.resize(cv2.medianBlur(frame, 3), None, fx=1.5, fy=1.5, interpolation=cv2.INTER_NEAREST)
    bar = np.zeros((20, picture.shape[1], 3), np.uint8)
    cv2.putText(bar, title, (5, 14), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255, 255, 255), 1)
    return np.vstack([bar, picture])


if __name__ == "__main__":
    typer.run(main)
