from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import topawr
from topawr.cli import shared


def command(
    video: Annotated[Path, Argument(help="A video file.")],
    task: Annotated[str, Option(help="What the robot should do.")],
    model: shared.Model = None,
    reward: Annotated[str, Option(help="Only topreward scores a single video.")] = "topreward",
    progress: shared.Progress = "margin",
    fps: shared.SampleFps = 2.0,
    frame_size: shared.FrameSize = None,
    device: shared.Device = None,
    json: shared.Json = False,
) -> None:
    """Print the progress curve of one video."""
    shared.run(
        lambda: topawr.score(
            video, task, model=model, reward=reward, progress=progress, fps=fps, frame_size=frame_size, device=device
        ),
        json,
    )
