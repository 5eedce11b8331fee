"""A user's own function as a reward: given in Python, or installed as an entry point."""

import inspect
import traceback
from contextlib import suppress
from importlib.metadata import EntryPoint
from typing import Any

from topawr.rewards.estimates import Estimator, measured_by
from topawr.rewards.method import Video
from topawr.rewards.models import Models
from topawr.rewards.scorer import Scorer
from topawr.support.errors import TopawrError, first_line


def from_entry_point(point: EntryPoint, models: Models) -> Scorer:
    try:
        function = point.load()
    except Exception as error:  # anything at all, in someone else's module
        remedy = f"Mend or reinstall the package that provides {point.value}."
        raise TopawrError(f"Cannot load the reward '{point.name}': {first_line(error)}.", remedy) from error
    version = f"{point.dist.version if point.dist else ''}+{getattr(function, 'version', '')}".rstrip("+")
    return _scorer(point.name, function, point.value, version, models)


def from_function(name: str, function: Estimator, models: Models) -> Scorer:
    version = str(getattr(function, "version", "")) or _fingerprint(function)
    return _scorer(name, function, f"{getattr(function, '__module__', '')}:{name}", version, models)


def _fingerprint(function: Estimator) -> str:
    """Of its code and the values that it uses, so that an edited function is not given its earlier measurements."""
    from datasets.fingerprint import Hasher, generate_random_fingerprint

    # A function that can be imported is hashed only by its name.
    module, source = inspect.getmodule(getattr(function, "func", function)), ""
    if module and module.__name__ != "__main__":
        with suppress(OSError, TypeError):  # it has no source file
            source = inspect.getsource(module)
    try:
        used = inspect.getclosurevars(function).globals if inspect.isfunction(function) else {}
        return Hasher.hash((function, source, used))
    except Exception:  # it holds something that cannot be pickled, so nothing is reused
        return generate_random_fingerprint()


def _scorer(name: str, function: Estimator, place: str, version: str, models: Models) -> Scorer:
    def guarded(video: Video) -> Any:
        try:
            return function(video)
        except TopawrError:
            raise
        except Exception as error:  # anything at all, in someone else's code
            frame = traceback.extract_tb(error.__traceback__)[-1]
            cause = f"The reward '{name}' failed: {type(error).__name__}: {first_line(error)}."
            raise TopawrError(cause, f"See line {frame.lineno} of {frame.filename}.") from error

    requests = getattr(function, "requests", 0)
    return Scorer(
        name,
        measured_by(guarded),
        models,
        prompt=f"{place} {version}",
        uses_vlm=getattr(function, "uses_vlm", False),
        frames=getattr(function, "frames", None),
        requests=lambda frames: (requests, requests),
        identity=(place, version),
    )
