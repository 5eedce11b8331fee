"""Flags that several commands take, and the one way in which results and faults are printed."""

import json
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from topawr.support.console import note, printable
from topawr.support.errors import TopawrError

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document on stdout.")]
Device = Annotated[str | None, typer.Option(help="cuda, cuda:N, mps or cpu. Default: the best there is.")]
Model = Annotated[
    str | None, typer.Option(help="A Hub id or a folder, or the name on --server. Default: the best that fits.")
]
Progress = Annotated[str, typer.Option(help="margin: log P(True) - log P(False). logp: the paper's log P(True).")]
SampleFps = Annotated[float, typer.Option(help="Frames shown to the VLM for each second of video.")]
FrameSize = Annotated[
    int | None, typer.Option(help="A frame's longer side, at most. Default: 640, or 512 for SmolVLM2.")
]
ReuseStill = Annotated[bool, typer.Option("--reuse-still", help="Do not encode a frame that is like the one before.")]
Bits = Annotated[int | None, typer.Option(help="4 or 8: quantise the model, for a small GPU.")]
Server = Annotated[
    str | None, typer.Option(help="An OpenAI-compatible address that runs the model. Its key is TOPAWR_API_KEY.")
]
Concurrency = Annotated[int, typer.Option(help="Requests to --server at once.")]
Pay = Annotated[bool, typer.Option("--yes", "-y", help="Agree in advance to requests that may cost money.")]
Root = Annotated[Path | None, typer.Option(help="The dataset's folder, if it is not in LeRobot's home.")]
Labels = Annotated[str | None, typer.Option(help="A label file's name or path. Default: the dataset's latest.")]
Camera = Annotated[str | None, typer.Option(help="Default: the first colour camera that is not on the arm.")]
Task = Annotated[str | None, typer.Option(help="Replaces the dataset's task text.")]
Subtasks = Annotated[str | None, typer.Option(help='For compass: "first step; second step", or a file of steps.')]
Outcomes = Annotated[Path | None, typer.Option(help="A CSV with the columns episode and outcome.")]
Port = Annotated[str | None, typer.Option(help="The follower's serial port. Default: found by itself.")]
Cameras = Annotated[
    list[str] | None,
    typer.Option("--camera", help="NAME=SOURCE: the policy's camera from an OpenCV index or the rig's camera."),
]
Units = Annotated[
    str | None, typer.Option(help="The recording's joint units: degrees, range (-100 to 100) or radians.")
]
RecordedWith = Annotated[
    Path | None, typer.Option(help="The calibration file at the time of the recording, if it was another.")
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Answer yes to the safety questions, but not to units.")]


def flags(arguments: dict[str, Any]) -> dict[str, Any]:
    """A command's `locals()`, for the function that has the same names."""
    return {name: value for name, value in arguments.items() if name != "json"}


def rig_flags(arguments: dict[str, Any]) -> dict[str, Any]:
    """`flags`, for a command that has `Cameras`."""
    return arguments | {"cameras": pairs(arguments["cameras"], "--camera")}


def pairs(items: list[str] | None, option: str) -> dict[str, str]:
    for item in items or []:
        if "=" not in item:
            raise TopawrError(f"Cannot read {option} {item}.", "Write it as NAME=VALUE.")
    return {name.strip(): value.strip() for name, _, value in (item.partition("=") for item in items or [])}


def run(command: Callable[[], Any], as_json: bool, verbose: bool = False) -> None:
    """Exit 0 when done, 2 for a fault in the input, and 3 when done in part."""
    result = show(command, as_json, verbose)
    raise typer.Exit(getattr(result, "exit_status", 3 if getattr(result, "skipped", None) else 0))


def show(command: Callable[[], Any], as_json: bool, verbose: bool = False) -> Any:
    """Print the command's result and give it back, or print its fault and exit."""
    try:
        with redirect_stdout(sys.stderr):  # some libraries print
            result = command()
    except (TopawrError, OSError) as caught:
        error = _explained(caught)
        note(f"Error: {error.cause}", "red")
        note(error.remedy)
        _print(json.dumps({"error": error.cause, "remedy": error.remedy}) if as_json else None)
        raise typer.Exit(2) from caught
    if as_json:
        _print(json.dumps(asdict(result), indent=2, default=str))
    else:
        _print(result.summary(verbose=True) if verbose else result.summary())
    if as_json and getattr(result, "skipped", None):
        note(result.summary())
    return result


def _explained(error: TopawrError | OSError) -> TopawrError:
    if isinstance(error, TopawrError):
        return error
    if error.errno is None or error.filename is None:
        raise error
    return TopawrError(f"{error.filename}: {error.strerror}.", "Check the path, its permissions and the free space.")


def _print(text: str | None) -> None:
    if text is not None and os.environ.get("RANK", "0") == "0":  # one of several training processes speaks
        with suppress(OSError):  # the terminal has hung up
            print(printable(text), flush=True)
