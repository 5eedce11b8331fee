"""Better SO-100 and SO-101 policies from imperfect demonstrations. Each command is a function here."""

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING

from topawr.support.errors import EpisodeError, TopawrError

if sys.version_info < (3, 12):  # noqa: UP036 - the rest of the package would be a SyntaxError
    raise ImportError(f"topawr needs Python 3.12 or newer, as LeRobot does, and this is {sys.version.split()[0]}.")

# Without it, Windows takes minutes to open a camera. OpenCV reads it when it is imported, which we do before LeRobot.
os.environ.setdefault("OPENCV_VIDEOIO_MSMF_ENABLE_HW_TRANSFORMS", "0")

if TYPE_CHECKING:
    from topawr.commands.audit import audit
    from topawr.commands.demo import demo
    from topawr.commands.doctor import doctor
    from topawr.commands.evaluate import evaluate
    from topawr.commands.export import export
    from topawr.commands.improve import improve
    from topawr.commands.labels import load_labels, plot
    from topawr.commands.mark import mark
    from topawr.commands.record import record
    from topawr.commands.relabel import relabel
    from topawr.commands.report import report
    from topawr.commands.review import review
    from topawr.commands.run import run
    from topawr.commands.score import score
    from topawr.commands.sim import sim_record, sim_serve
    from topawr.commands.train import train
    from topawr.commands.tune import tune
    from topawr.rewards.method import Estimate, Video

__all__ = [
    "EpisodeError",
    "Estimate",
    "TopawrError",
    "Video",
    "audit",
    "demo",
    "doctor",
    "evaluate",
    "export",
    "improve",
    "load_labels",
    "mark",
    "plot",
    "record",
    "relabel",
    "report",
    "review",
    "run",
    "score",
    "sim_record",
    "sim_serve",
    "train",
    "tune",
]


def __getattr__(name: str) -> object:
    """Everything is imported on first use, so that `import topawr` is instant."""
    wanted = "evaluate" if name == "eval" else name
    if wanted not in __all__:
        raise AttributeError(f"module 'topawr' has no attribute '{name}'")
    module = "rewards.method" if wanted[0].isupper() else f"commands.{wanted.partition('_')[0]}"
    module = "commands.labels" if wanted in ("load_labels", "plot") else module
    return getattr(import_module(f"topawr.{module}"), wanted)


def __dir__() -> list[str]:
    return __all__
