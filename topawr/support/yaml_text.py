"""YAML 1.2 and JSON that people write. A scalar keeps its spelling, since only its use tells a number from a text."""

import json
import re
from contextlib import suppress
from math import inf, nan
from pathlib import Path
from typing import Any

import yaml

from topawr.support.console import warn
from topawr.support.errors import TopawrError
from topawr.support.texts import read_typed

# At most, in a YAML file or a list of wordings: its bytes, its values, and its levels of nesting.
MAX_BYTES, MAX_VALUES, MAX_DEPTH = 2 * 10**6, 100_000, 100
_NULLS = ("", "~", "null", "Null", "NULL")
_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False, ".inf": inf, ".nan": nan}
# JSON writes an emoji as two escapes, which YAML refuses.
_ESCAPED_PAIR = re.compile(r"\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}", re.IGNORECASE)
_REMEDY = "Correct it: indent with spaces, and put 'single quotes' around a text with a colon, bracket or backslash."


class Plain(str):
    """A scalar without quotes. PyYAML's own reading is YAML 1.1's, in which 010 is 8 and 1e5 is a text."""


class _Loader(yaml.composer.Composer, yaml.CSafeLoader):
    """libyaml's parser allows tabs between words. Its composer is not used, because deep nesting crashes it."""

    def __init__(self, text: str) -> None:
        yaml.CSafeLoader.__init__(self, text)
        yaml.composer.Composer.__init__(self)


_Loader.yaml_implicit_resolvers = {
    "<": [("tag:yaml.org,2002:merge", re.compile("<<$"))],
    None: [("!plain", re.compile(""))],
}
_Loader.add_constructor("!plain", lambda _, node: Plain(node.value))


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def read_yaml(path: Path) -> Any:
    """Lists and dicts of texts, for `as_values` or `as_texts`. None if the file is empty."""
    return parse_yaml(read_typed(path, MAX_BYTES), str(path))


def parse_yaml(text: str, source: str) -> Any:
    text = _ESCAPED_PAIR.sub(lambda pair: json.loads(f'"{pair[0]}"'), text)
    try:
        loader = _Loader(text)
        if (root := loader.get_single_node()) is None:
            return None
        _inspect(root, text.split("\n"), source)
        return loader.construct_document(root)
    except RecursionError as error:
        cause = f"{source} is over the limit of {MAX_DEPTH} levels of nesting."
        raise TopawrError(cause, "Check its brackets.") from error
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:  # the last three from a wrong !!tag
        marks = filter(None, (getattr(error, name, None) for name in ("context_mark", "problem_mark")))
        lines = " to ".join(dict.fromkeys(str(mark.line + 1) for mark in marks))
        detail = " ".join(str(getattr(error, "problem", None) or error).split())
        raise TopawrError(f"{source} is not valid YAML{lines and f', at line {lines}'}: {detail}.", _REMEDY) from error


def as_values(content: Any) -> Any:
    if isinstance(content, dict):
        return {str(key): as_values(value) for key, value in content.items()}
    if isinstance(content, list):
        return [as_values(item) for item in content]
    if not isinstance(content, Plain):
        return content
    if re.search("[0-9]", content):
        for number in (int, float):
            with suppress(ValueError):
                return number(content)
    return _WORDS.get(content.lower(), as_texts(content))


def as_texts(content: Any) -> Any:
    """Every scalar as it was written. In a list, `- stage 1: grasped it` is one text too."""
    if isinstance(content, dict):
        return {str(key): as_texts(value) for key, value in content.items()}
    if isinstance(content, list):
        return [_joined(item) for item in map(as_texts, content) if item is not None]
    if isinstance(content, Plain):
        return None if content in _NULLS else str(content)
    return content


def _joined(item: Any) -> Any:
    if isinstance(item, dict) and len(item) == 1:
        ((before, after),) = item.items()
        if isinstance(after, str | None):
            return f"{before}: {after or ''}".rstrip()
    return item


def _inspect(root: yaml.Node, lines: list[str], source: str) -> None:
    """Before any value is built: with aliases, a few lines can stand for a billion values."""
    waiting, count = [(root, 1)], 0
    while waiting:
        node, depth = waiting.pop()
        count += 1
        if depth > MAX_DEPTH:
            raise RecursionError
        if count > MAX_VALUES:
            raise TopawrError(f"{source} is over the limit of {MAX_VALUES:,} values.", "Shorten it.")
        if isinstance(node, yaml.MappingNode):
            _require_distinct([key for key, _ in node.value if isinstance(key, yaml.ScalarNode)], source)
            waiting += [(part, depth + 1) for pair in node.value for part in pair]
        elif isinstance(node, yaml.SequenceNode):
            waiting += [(item, depth + 1) for item in node.value]
        elif node.tag == "!plain" and " " in node.value:
            _warn_if_cut(node, lines, source)


def _require_distinct(keys: list[yaml.ScalarNode], source: str) -> None:
    """PyYAML would keep the last one, and say nothing."""
    lines: dict[str, int] = {}
    for key in keys:
        line = key.start_mark.line + 1
        if key.value in lines:
            cause = f"{source} has '{key.value}' twice, at lines {lines[key.value]} and {line}."
            raise TopawrError(cause, "Keep one of them.")
        lines[key.value] = line


def _warn_if_cut(node: yaml.Node, lines: list[str], source: str) -> None:
    """A comment begins with "# ", but in `bin #2.` the end of a sentence is lost."""
    end = node.end_mark
    if end.line < len(lines) and (rest := re.match(r"\s#[^\s#].*", lines[end.line][end.column :])):
        warn(
            f"{source}, line {end.line + 1}: YAML takes '{rest[0].strip()}' for a comment, so the text is "
            f"'{node.value}'. To keep its end, put the whole text in quotes."
        )
