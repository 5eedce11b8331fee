"""YAML 1.2 and JSON that people write. A scalar keeps its spelling, since only its use tells a number from a text."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from topawr.support.console import warn
from topawr.support.errors import TopawrError
from topawr.support.texts import read_typed

MAX_BYTES, MAX_VALUES, MAX_DEPTH = 2 * 10**6, 100_000, 100
# YAML 1.2 takes these for text, but people write them for true and false.
_BOOLEANS = {"yes": True, "on": True, "no": False, "off": False}
_REMEDY = "Correct it: indent with spaces, and put 'single quotes' around a text with a colon, bracket or backslash."


@dataclass(frozen=True)
class Scalar:
    """As it was written, and what YAML makes of that."""

    text: str
    value: Any


class _Constructor(SafeConstructor):
    def construct_object(self, node: Node, deep: bool = False) -> Any:
        if not isinstance(node, ScalarNode):
            return super().construct_object(node, deep)
        # JSON writes an emoji as two \u escapes.
        node.value = node.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        if not str(node.tag).endswith(("timestamp", "value", "merge")):
            value = super().construct_object(node, deep)
        else:
            value = node.value
        return Scalar(node.value, value if node.style else _BOOLEANS.get(node.value.lower(), value))


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def read_yaml(path: Path) -> Any:
    """Lists and dicts of `Scalar`s, for `as_values` or `as_texts`. None if the file is empty."""
    return parse_yaml(read_typed(path, MAX_BYTES), str(path))


def parse_yaml(text: str, source: str) -> Any:
    # The library takes a tab for a fault even between words, where YAML allows it.
    text = re.sub(r"(?<=\S)[ \t]+", lambda gap: gap[0].replace("\t", " "), text)
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor, yaml.max_depth = _Constructor, MAX_DEPTH
    try:
        if (root := yaml.compose(text)) is None:
            return None
        _inspect(root, text, source)
        return yaml.constructor.construct_document(root)
    except MaxDepthExceededError as error:
        raise _too_deep(source) from error
    except (YAMLError, ValueError, TypeError, KeyError, IndexError) as error:  # the last four from a wrong !!tag
        marks = filter(None, (getattr(error, name, None) for name in ("context_mark", "problem_mark")))
        lines = " to ".join(dict.fromkeys(str(mark.line + 1) for mark in marks))
        detail = " ".join(str(getattr(error, "problem", None) or error).split())
        raise TopawrError(f"{source} is not valid YAML{lines and f', at line {lines}'}: {detail}.", _REMEDY) from error


def as_values(content: Any) -> Any:
    if isinstance(content, dict):
        return {as_values(key): as_values(value) for key, value in content.items()}
    if isinstance(content, list):
        return [as_values(item) for item in content]
    return content.value if isinstance(content, Scalar) else content


def as_texts(content: Any) -> Any:
    """Every scalar as it was written. In a list, `- stage 1: grasped it` is one text too."""
    if isinstance(content, dict):
        return {as_texts(key): as_texts(value) for key, value in content.items()}
    if isinstance(content, list):
        return [_joined(item) for item in map(as_texts, content) if item is not None]
    if isinstance(content, Scalar):
        return None if content.value is None else content.text
    return content


def _joined(item: Any) -> Any:
    if isinstance(item, dict) and len(item) == 1:
        ((before, after),) = item.items()
        if isinstance(before, str) and isinstance(after, str | None):
            return f"{before}: {after or ''}".rstrip()
    return item


def _inspect(root: Node, text: str, source: str) -> None:
    """Before any value is built: with aliases, a few lines can stand for a billion values."""
    waiting, count = [(root, 1)], 0
    while waiting:
        (node, depth), count = waiting.pop(), count + 1
        if depth > MAX_DEPTH:
            raise _too_deep(source)
        if count > MAX_VALUES:
            raise TopawrError(f"{source} is over the limit of {MAX_VALUES:,} values.", "Shorten it.")
        if isinstance(node, ScalarNode):
            _warn_if_cut(node, text, source)
            continue
        if isinstance(node, MappingNode):
            _require_distinct([key for key, _ in node.value], source)
        children = [part for pair in node.value for part in pair] if isinstance(node, MappingNode) else node.value
        waiting += [(child, depth + 1) for child in children]


def _require_distinct(keys: list[Node], source: str) -> None:
    lines: dict[str, int] = {}
    for key in keys:
        line = key.start_mark.line + 1
        if not isinstance(key, ScalarNode):
            raise TopawrError(f"{source} is not valid YAML, at line {line}: a key must be a text.", _REMEDY)
        if key.value in lines:
            cause = f"{source} has '{key.value}' twice, at lines {lines[key.value]} and {line}."
            raise TopawrError(cause, "Keep one of them.")
        lines[key.value] = line


def _warn_if_cut(node: ScalarNode, text: str, source: str) -> None:
    """A comment begins with "# ", but in `bin #2.` the end of a sentence is lost."""
    rest = re.compile(r" #[^\s#].*").match(text, node.end_mark.index)
    if rest and not node.style and " " in node.value:
        warn(
            f"{source}, line {node.end_mark.line + 1}: YAML takes '{rest[0].strip()}' for a comment, so the text is "
            f"'{node.value}'. To keep its end, put the whole text in quotes."
        )


def _too_deep(source: str) -> TopawrError:
    return TopawrError(f"{source} is over the limit of {MAX_DEPTH} levels of nesting.", "Check its brackets.")
