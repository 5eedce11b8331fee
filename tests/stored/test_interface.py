"""The released functions, result fields, flags and recipe keys. More may be added; none may go."""

import dataclasses
import inspect
import json
import typing
from pathlib import Path
from types import UnionType

import typer

import topawr
from topawr.cli import app
from topawr.data.profile import DatasetProfile
from topawr.hardware.profile import Rig
from topawr.training.recipe import Recipe

RELEASED = Path(__file__).with_name("interface.json")
# Without a GPU, relabel's released default gave labels that `train` refused. With one, it is still TOPReward.
CORRECTED = {
    ("topawr relabel", "--reward=topreward"): "--reward=None",
    ("relabel()", "reward='topreward'"): "reward=None",
}


def parts(kind):
    return typing.get_args(kind) if isinstance(kind, UnionType) else [kind]


def keys(kind, prefix=""):
    for field in dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ():
        yield prefix + field.name
        for part in parts(field.type):
            if dataclasses.is_dataclass(part):
                yield from keys(part, f"{prefix}{field.name}.")


def flags(command, name="topawr"):
    yield name, [f"{flag}={each.default}" for each in command.params for flag in (*each.opts, *each.secondary_opts)]
    for word, each in getattr(command, "commands", {}).items():
        yield from flags(each, f"{name} {word}")


def interface():
    found = dict(flags(typer.main.get_command(app)))
    for name in topawr.__all__:
        public = getattr(topawr, name)
        if inspect.isfunction(public):
            found[f"{name}()"] = [
                ("" if each.kind == each.KEYWORD_ONLY else f"{place}:") + str(each.replace(annotation=each.empty))
                for place, each in enumerate(inspect.signature(public).parameters.values())
            ]
            found[f"{name}() result"] = [
                key for kind in parts(typing.get_type_hints(public)["return"]) for key in keys(kind)
            ]
        else:
            found[name] = [each for each in (*vars(public), *getattr(public, "__annotations__", ())) if each[0] != "_"]
    return found | {kind.__name__: list(keys(kind)) for kind in (Recipe, Rig, DatasetProfile)}


def test_nothing_that_was_released_has_gone_or_changed_its_default():
    now, released = interface(), json.loads(RELEASED.read_text())
    assert len(released) > 30
    assert [
        (group, name)
        for group, names in released.items()
        for name in names
        if CORRECTED.get((group, name), name) not in now.get(group, ())
    ] == []
