"""Draws the pictures of docs/method.md from phospho's SO-100 recording.

python -m docs.tools.pictures ../shared/data/datasets/so100_ball_v20
"""

import shutil
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

import topawr
from benchmarks.planting import plant
from topawr.data.dataset import open_dataset
from topawr.data.demos import load_demos
from topawr.ui.plot import plot_curves

PICTURES = Path(__file__).resolve().parents[1] / "pictures"
_CAMERA, _EPISODE = "observation.images.secondary_0", 7


def draw_frames(root: Path) -> None:
    dataset, labels = open_dataset(str(root)), topawr.load_labels(root)
    (demo,), _ = load_demos(dataset, [dataset.episodes[_EPISODE]], [_CAMERA])
    chosen = np.linspace(0, demo.episode.length - 1, 6).astype(int)
    rows, tiles = labels[labels.episode_index == _EPISODE].iloc[chosen], []
    for frame, row in zip(demo.footage[_CAMERA].read(chosen), rows.itertuples(), strict=True):
        tile = np.pad(cv2.resize(frame, (320, 240)), ((2, 34), (2, 2), (0, 0)), constant_values=255)
        text = f"{row.seconds:.1f} s: progress {row.progress:.2f}"
        tiles.append(cv2.putText(tile, text, (4, 264), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (0, 0, 0), 1, cv2.LINE_AA))
    sheet = np.vstack([np.hstack(tiles[:3]), np.hstack(tiles[3:])])
    cv2.imwrite(str(PICTURES / "progress.jpg"), sheet[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])


def draw_controls(root: Path) -> None:
    labels = topawr.load_labels(root)
    rows = labels[labels.episode_index == _EPISODE].dropna(subset="estimate")
    curves = {name: (rows.seconds, rows[name]) for name in ("estimate", "frozen_estimate", "reversed_estimate")}
    svg = plot_curves("One episode, and two of its controls", curves).svg
    (PICTURES / "controls.svg").write_text(coloured(svg), "utf-8")


def coloured(svg: str) -> str:
    """A plot draws all its curves alike."""
    legend = ""
    for name, colour in {"as recorded": "#1e40af", "frozen": "#6b7280", "reversed": "#dc2626"}.items():
        svg = svg.replace('stroke="#1d4ed8" stroke-width="1" opacity="0.45"', f'stroke="{colour}" stroke-width="2"', 1)
        legend += f'<tspan fill="{colour}">━ {name} </tspan>'
    return svg.replace('<tspan fill="#1d4ed8">━ progress</tspan>', legend)


def draw_flaws(root: Path) -> None:
    """The first episode with each flaw, so that none is picked for its looks."""
    flaws = [each.flaw for each in plant(open_dataset(str(root)), Path("planted"), seed=0)]
    topawr.relabel("planted", reward="fitted")
    labels = topawr.load_labels("planted")
    for flaw, title in {"undo": "Waiting, and work that is undone", "stuck": "An episode that never finishes"}.items():
        rows = labels[labels.episode_index == flaws.index(flaw)]
        curves = {f"episode {flaws.index(flaw)}": (rows.seconds, rows.progress)}
        plot_curves(title, curves, (rows.seconds, rows.weight / labels.weight.max())).save(PICTURES / f"{flaw}.svg")


def main(source: Path) -> None:
    with TemporaryDirectory() as folder, chdir(folder):
        root = Path(shutil.copytree(source, source.name, copy_function=shutil.copyfile))
        root.chmod(0o755)
        print(topawr.relabel(root, reward="fitted").summary())
        for draw in (draw_frames, draw_controls, draw_flaws):
            draw(root)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
