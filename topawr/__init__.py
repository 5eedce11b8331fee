"""Better SO-100 and SO-101 policies from imperfect demonstrations. Each command is a function here."""

from importlib import import_module
from typing import TYPE_CHECKING

from topawr.errors import TopawrError

if TYPE_CHECKING:
    from topawr.commands.demo import demo
    from topawr.commands.doctor import doctor
    from topawr.commands.evaluate import evaluate
    from topawr.commands.relabel import relabel
    from topawr.commands.score import score
    from topawr.commands.sim import sim_record, sim_serve
    from topawr.commands.train import train

__all__ = ["TopawrError", "demo", "doctor", "evaluate", "relabel", "score", "sim_record", "sim_serve", "train"]


def __getattr__(name: str) -> object:
    """Commands are imported on first use, so that `import topawr` is instant."""
    function = "evaluate" if name == "eval" else name
    if function not in __all__:
        raise AttributeError(f"module 'topawr' has no attribute '{name}'")
    return getattr(import_module(f"topawr.commands.{function.partition('_')[0]}"), function)


def __dir__() -> list[str]:
    return __all__
