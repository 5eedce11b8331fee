"""Loads recipes, rig profiles and dataset profiles into their dataclasses. pydantic checks the values."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import MISSING, dataclass, fields, is_dataclass
from functools import cache, reduce
from operator import getitem
from pathlib import Path
from typing import Any, Literal, get_origin, get_type_hints

from pydantic import TypeAdapter, ValidationError

from topawr.support.errors import TopawrError, unknown_choice
from topawr.support.texts import keyword
from topawr.support.yaml_text import Plain, as_texts, as_values, is_yaml, parse_yaml, read_yaml

type Folder = Literal["recipes", "hardware", "datasets"]
type Settings = dict[str, Any]

_KINDS = {"recipes": "recipe", "hardware": "robot", "datasets": "dataset profile"}
# These hold the user's own words, in which ${...} is only text.
_TEXT_KEYS = ("task", "rubric", "wordings", "subtasks")
# These hold one of our words, in any letter case.
_KEYWORD_KEYS = ("type", "units", "method", "apply", "mode", "mixed_precision")
_TEXT, _TEXTS, _PATH = (str, str | None), (list[str], list[str] | None), (Path, Path | None)
_REFERENCE = re.compile(r"\$\{([^{}]*)\}")
_PACKAGE = Path(__file__).parents[1]
# A wheel carries the folders inside the package; a checkout has them beside it.
_SHIPPED = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent
_hints: Callable[[Any], Settings] = cache(get_type_hints)
_checker: Callable[[Any], TypeAdapter] = cache(TypeAdapter)


@dataclass(frozen=True)
class Layer:
    """What one file or one `key=value` sets, under the schema's own spelling of the keys."""

    source: str
    settings: Settings

    def sets(self, key: str) -> bool:
        """That key, or one inside or around it."""
        return any(f"{x}.".startswith(f"{key}.") or key.startswith(f"{x}.") for x in _dotted(self.settings))

    def without(self, keys: str) -> "Layer":
        """`keys` is a pattern for their dotted names."""

        def rest(settings: Settings, prefix: str) -> Settings:
            kept = {name: x for name, x in settings.items() if not re.fullmatch(keys, prefix + name, re.DOTALL)}
            return {name: rest(x, f"{prefix}{name}.") if isinstance(x, dict) else x for name, x in kept.items()}

        return Layer(self.source, rest(self.settings, ""))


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
    """The file over its `base:` and the schema's defaults, then `key=value` overrides."""
    return build(schema, [*file_layers(schema, folder, path), *(setting_layer(schema, x) for x in overrides)])


def build[T](schema: type[T], layers: Sequence[Layer]) -> T:
    """A later layer wins."""
    settings = reduce(_merged, (layer.settings for layer in layers))
    try:
        return _checker(schema).validate_python(_typed(schema, settings, _merged(_defaults(schema), settings)))
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, fault["loc"]))
        source = next((layer.source for layer in reversed(layers) if layer.sets(key)), layers[-1].source)
        if fault["type"] == "missing":
            raise TopawrError(f"{source} has no {key}.", f"Add the line '{key}: ...'.") from error
        cause = f"{source}: {key} cannot be {fault['input']!r:.80}. {fault['msg']}."
        raise TopawrError(cause, f"Correct the value of {key}.") from error


def file_layers(schema: type, folder: Folder, path: Path, seen: tuple[Path, ...] = ()) -> list[Layer]:
    """The chain of `base:` files, the most general first."""
    if path.resolve() in seen:
        raise TopawrError(f"{path} is its own base.", "Remove the loop from the 'base:' lines.")
    content = read_yaml(path)
    if not isinstance(content, dict) or not content:
        raise TopawrError(f"{path} holds no settings.", "Write it as 'key: value' lines.")
    layer = Layer(str(path), _named(_hints(schema) | {"base": str}, content, str(path), path.parent))
    if (base := as_texts(layer.settings.pop("base", None))) is None:
        return [layer]
    beside = path.parent / str(base)
    parent = beside if beside.is_file() else find(folder, str(base))
    if parent.resolve() == path.resolve() and (_SHIPPED / folder / path.name).is_file():
        parent = _SHIPPED / folder / path.name  # a user's so100.yaml may build on the shipped one
    return [*file_layers(schema, folder, parent, (*seen, path.resolve())), layer]


def setting_layer(schema: type, setting: str) -> Layer:
    source = f"'{setting}'"
    key, equals, text = setting.partition("=")
    if not (key and equals):
        raise TopawrError(f"Cannot read {source}.", "Write settings as key=value, like steps=1000.")
    names = [name.replace("\\.", ".") for name in re.split(r"(?<!\\)\.", key)]
    kind: Any = schema
    for name in names:
        kind = _hints(kind).get(keyword(name)) if is_dataclass(kind) else None
    # The shell has taken the quotes off a text, so a colon or a # in it is no longer protected.
    is_bare_text = kind in _TEXT and not re.fullmatch(r"\s*['\"].*['\"]\s*", text, re.DOTALL)
    content: Any = Plain(text.strip()) if is_bare_text else parse_yaml(text, source)
    for name in reversed(names):
        content = {name: content}
    return Layer(source, _named(_hints(schema), content, source, Path()))


def _named(kinds: Settings, content: Settings, source: str, folder: Path, prefix: str = "") -> Settings:
    settings = {}
    for key, value in content.items():
        name = keyword(str(key))
        if name not in kinds:
            unknown = unknown_choice("key", f"{prefix}{key}", [prefix + known for known in kinds])
            raise TopawrError(f"{source}: {unknown.cause}", unknown.remedy)
        if name in settings:
            raise TopawrError(f"{source} has '{prefix}{name}' twice.", "Keep one of them.")
        kind = kinds[name]
        if value == "" and (is_dataclass(kind) or get_origin(kind) in (dict, list)):
            continue  # there are only comments below it
        if is_dataclass(kind) and isinstance(value, dict):
            value = _named(_hints(kind), value, source, folder, f"{prefix}{name}.")
        elif name == "calibration" and isinstance(value, str) and as_texts(value):
            value = str(folder / Path(value).expanduser())
        settings[name] = value
    return settings


def _typed(kind: Any, content: Any, known: Settings, name: str = "") -> Any:
    """Each scalar as its key's type wants it."""
    if is_dataclass(kind) and isinstance(content, dict):
        return {key: _typed(_hints(kind)[key], value, known, key) for key, value in content.items()}
    if name in _TEXT_KEYS:
        return None if kind is Any and as_values(content) is False else as_texts(content)
    content = _filled_in(content, known)
    value = as_texts(content) if kind in (*_TEXT, *_TEXTS, *_PATH) else as_values(content)
    if isinstance(value, bool) and kind in (int, float, int | None, float | None):
        return as_texts(content)  # pydantic would take it for 1 or 0
    if isinstance(value, str) and kind in _PATH:
        return os.path.expanduser(value)  # noqa: PTH111 - Path's own raises for a name like ~backup
    return keyword(value) if isinstance(value, str) and name in _KEYWORD_KEYS else value


def _filled_in(content: Any, known: Settings) -> Any:
    """With another key's value for ${key}, and an environment variable's for ${oc.env:NAME}."""
    if isinstance(content, dict):
        return {key: _filled_in(value, known) for key, value in content.items()}
    if isinstance(content, list):
        return [_filled_in(item, known) for item in content]
    if not isinstance(content, str) or not _REFERENCE.search(content):
        return content
    try:
        if whole := _REFERENCE.fullmatch(content):
            return _referenced(whole[1], known)
        return _REFERENCE.sub(lambda found: str(_referenced(found[1], known)), content)
    except (KeyError, TypeError, RecursionError) as error:
        remedy = "Write ${key} for another key, or ${oc.env:NAME} for a variable that is set."
        raise TopawrError(f"Cannot fill in '{content}'.", remedy) from error


def _referenced(key: str, known: Settings) -> Any:
    if key.startswith("oc.env:"):
        variable, has_default, default = key.removeprefix("oc.env:").partition(",")
        return os.environ.get(variable, default.strip(" '\"")) if has_default else os.environ[variable]
    value = reduce(getitem, key.split("."), known)
    return value if key in _TEXT_KEYS else _filled_in(value, known)


def _defaults(schema: Any) -> Settings:
    """As a file would hold them."""
    plain = {field.name: Plain(field.default) for field in fields(schema) if field.default not in (MISSING, None)}
    return plain | {field.name: _defaults(field.type) for field in fields(schema) if is_dataclass(field.type)}


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merged(old.get(key), value) for key, value in new.items()}
    return new


def _dotted(settings: Settings) -> Iterator[str]:
    for name, value in settings.items():
        yield from (f"{name}.{inner}" for inner in _dotted(value)) if isinstance(value, dict) else [name]
