from pathlib import Path
from typing import Annotated

from typer import Option

import topawr
from topawr.cli import shared


def command(
    repo_id: Annotated[str | None, Option(help="A Hub id, a folder or a profile. Default: the latest.")] = None,
    root: Annotated[Path | None, Option(help="The dataset's folder, if it is not in LeRobot's home.")] = None,
    model: shared.Model = None,
    reward: Annotated[str, Option(help="topreward, graph (needs no GPU) or topreward+graph.")] = "topreward",
    camera: Annotated[str | None, Option(help="Default: the first camera that is not on the arm.")] = None,
    task: Annotated[str | None, Option(help="Replaces the dataset's task text.")] = None,
    episodes: Annotated[str | None, Option(help="Such as 0-9,12. Default: all.")] = None,
    name: Annotated[str, Option(help="The labels go to scores/NAME.parquet.")] = "topawr",
    out: Annotated[Path | None, Option(help="Put scores/ here, not in the dataset's folder.")] = None,
    shard: Annotated[str | None, Option(help="I/N: measure only every Nth episode, from the Ith.")] = None,
    push: Annotated[bool, Option("--push", help="Upload the label file to the dataset on the Hub.")] = False,
    check: Annotated[bool, Option(help="Test the VLM against frozen and reversed videos.")] = True,
    progress: shared.Progress = "margin",
    fps: shared.SampleFps = 2.0,
    frame_size: shared.FrameSize = None,
    device: shared.Device = None,
    good_episodes: Annotated[str | None, Option(help="For the graph: episodes that end in success.")] = None,
    together_with: Annotated[
        list[str] | None, Option("--with", help="For the graph: label this dataset too, on the same scale.")
    ] = None,
    json: shared.Json = False,
) -> None:
    """Give every frame of a dataset a progress, an advantage and a weight."""
    shared.run(
        lambda: topawr.relabel(
            repo_id,
            root=root,
            model=model,
            reward=reward,
            camera=camera,
            task=task,
            episodes=episodes,
            name=name,
            out=out,
            shard=shard,
            push=push,
            check=check,
            progress=progress,
            fps=fps,
            frame_size=frame_size,
            device=device,
            good_episodes=good_episodes,
            together_with=together_with or (),
        ),
        json,
    )
