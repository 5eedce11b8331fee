"""Loads recipes, rig profiles and dataset profiles into their dataclasses."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, cast, get_args, get_origin, get_type_hints

from omegaconf import MISSING, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from topawr.support.errors import TopawrError, first_line, unknown_choice
from topawr.support.yaml_text import Scalar, as_texts, as_values, is_yaml, parse_yaml, read_yaml

__all__ = ["available", "find", "is_yaml", "load"]

type Folder = Literal["recipes", "hardware", "datasets"]
type Layer = dict[str, Any]

_KINDS = {"recipes": "recipe", "hardware": "robot", "datasets": "dataset profile"}
# These hold the user's own words. They go around OmegaConf, which would look up any ${...} in them.
_TEXT_KEYS = ("task", "rubric", "wordings", "subtasks")
# These hold one of our words, in any letter case.
_KEYWORD_KEYS = ("type", "units", "method", "apply", "mode", "mixed_precision")
# These name a file, counted from the folder of the file that sets them.
_PATH_KEYS = ("calibration",)
_PACKAGE = Path(__file__).parents[1]
# A wheel carries the folders inside the package; a checkout has them beside it.
_SHIPPED = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent


def available(folder: Folder) -> dict[str, Path]:
    """Files by name. One in the working directory's folder wins over a shipped one."""
    places = (_SHIPPED / folder, Path.cwd() / folder)
    return {file.stem: file for place in places for file in sorted(place.glob("*.y*ml", case_sensitive=False))}


def find(folder: Folder, name_or_path: str | Path) -> Path:
    path = Path(name_or_path).expanduser()
    if is_yaml(path) and path.is_file():
        return path
    known = available(folder)
    if str(name_or_path) in known:
        return known[str(name_or_path)]
    if path.is_file():
        return path
    raise unknown_choice(f"{_KINDS[folder]} or file", name_or_path, known)


def load[T](schema: type[T], folder: Folder, path: Path, overrides: Sequence[str] = ()) -> T:
    """The file merged over its `base:` and the schema's defaults, then `key=value` overrides."""
    layers = [*_layers(schema, folder, path, ()), *((f"'{each}'", _override(schema, each)) for each in overrides)]
    source = str(path)
    texts: Layer = {}
    try:
        merged = OmegaConf.structured(schema)
        for source, layer in layers:  # noqa: B007 - an error names it
            texts = _merged(texts, {key: layer.pop(key) for key in _TEXT_KEYS if key in layer})
            merged = OmegaConf.merge(merged, layer)
        source = str(path)
        if (task := texts.get("task")) and "${" not in task and task != MISSING:
            merged.task = task  # so that another key can say ${task}
        return dataclasses.replace(cast(Any, OmegaConf.to_object(merged)), **texts)
    except (OmegaConfBaseException, TypeError) as error:
        key = getattr(error, "full_key", None)
        remedy = f"Correct the value of {key}." if key else "Correct that value."
        raise TopawrError(f"{source}: {first_line(error)}.", remedy) from error


def _layers(schema: type, folder: Folder, path: Path, seen: tuple[Path, ...]) -> list[tuple[str, Layer]]:
    """The chain of `base:` files, the most general first."""
    if path.resolve() in seen:
        raise TopawrError(f"{path} is its own base.", "Remove the loop from the 'base:' lines.")
    content = read_yaml(path)
    if not isinstance(content, dict) or not content:
        raise TopawrError(f"{path} holds no settings.", "Write it as 'key: value' lines.")
    layer = _section(schema, content, str(path), base=str | None)
    for section in (layer, *(value for value in layer.values() if isinstance(value, dict))):
        for key in _PATH_KEYS:
            if isinstance(named := section.get(key), str) and named:
                section[key] = str(path.parent / Path(named).expanduser())
    if (base := layer.pop("base", None)) is None:
        return [(str(path), layer)]
    beside = path.parent / str(base)
    parent = beside if beside.is_file() else find(folder, str(base))
    if parent.resolve() == path.resolve() and (_SHIPPED / folder / path.name).is_file():
        parent = _SHIPPED / folder / path.name  # a user's so100.yaml may build on the shipped one
    return [*_layers(schema, folder, parent, (*seen, path.resolve())), (str(path), layer)]


def _override(schema: type, setting: str) -> Layer:
    source = f"'{setting}'"
    key, equals, text = setting.partition("=")
    if not (key and equals):
        raise TopawrError(f"Cannot read {source}.", "Write settings as key=value, like steps=1000.")
    keys, kind = [], cast(Any, schema)
    nested: Any = OmegaConf.to_container(OmegaConf.from_dotlist([key]))
    while nested:
        ((name, nested),) = nested.items()
        keys.append(name)
        kind = _bare(get_type_hints(kind).get(_name(name))) if dataclasses.is_dataclass(kind) else None
    # The shell has taken the quotes off a text, so a colon or a # in it is no longer protected.
    is_bare_text = kind is str and not re.fullmatch(r"\s*(['\"].*['\"]|null|Null|NULL|~|)\s*", text, re.DOTALL)
    content: Any = Scalar(text.strip(), text.strip()) if is_bare_text else parse_yaml(text, source)
    for name in reversed(keys):
        content = {Scalar(name, name): content}
    return _section(schema, content, source)


def _section(schema: type, content: dict[Scalar, Any], source: str, prefix: str = "", **more: Any) -> Layer:
    """Each value as its key's type wants it."""
    kinds, layer = get_type_hints(schema) | more, {}
    for key, value in content.items():
        name = _name(key.text)
        if name not in kinds:
            unknown = unknown_choice("key", prefix + key.text, [prefix + each for each in kinds])
            raise TopawrError(f"{source}: {unknown.cause}", unknown.remedy)
        if name in layer:
            raise TopawrError(f"{source} has '{prefix}{name}' twice.", "Keep one of them.")
        is_section = dataclasses.is_dataclass(kinds[name]) or get_origin(kinds[name]) in (dict, list)
        if is_section and value == Scalar("", None):
            continue  # there are only comments below it
        if name in _TEXT_KEYS:
            layer[name] = _text(kinds[name], value, source, name)
        elif dataclasses.is_dataclass(kind := _bare(kinds[name])) and isinstance(value, dict):
            layer[name] = _section(cast(type, kind), value, source, f"{prefix}{name}.")
        else:
            layer[name] = _value(kind, value)
            if name in _KEYWORD_KEYS and isinstance(layer[name], str) and layer[name].isalnum():
                layer[name] = layer[name].lower()
    return layer


def _value(kind: Any, content: Any) -> Any:
    value = as_values(content)
    if kind in (str, list[str]):
        return as_texts(content)
    if kind is Path and isinstance(text := as_texts(content), str):
        return str(Path(text).expanduser()) if text.startswith(("~/", "~\\")) else text
    return int(value) if kind is int and isinstance(value, float) and value.is_integer() else value


def _text(kind: Any, content: Any, source: str, name: str) -> Any:
    text = as_texts(content)
    if _bare(kind) is str and not isinstance(text, str | None):
        raise TopawrError(f"{source}: {name} is not one text.", "Put it in quotes.")
    if kind == list[str] and not (isinstance(text, list) and all(isinstance(item, str) for item in text)):
        raise TopawrError(f"{source}: {name} is not a list of texts.", "Give each its own line, beginning with '- '.")
    return None if kind is Any and as_values(content) is False else text


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merged(old.get(key), value) for key, value in new.items()}
    return new


def _name(key: str) -> str:
    return re.sub(r"[\s-]+", "_", key.strip().lower())


def _bare(kind: Any) -> Any:
    """The type without its `| None`."""
    others = [each for each in get_args(kind) if each is not NoneType]
    return others[0] if isinstance(kind, UnionType) and len(others) == 1 else kind
