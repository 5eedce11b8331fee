"""What the published reward models share: each is a VLM with its own checkpoint, trained on its own prompt.

Their authors' prompts are not ours to ship. Each is read from the authors' files where those are at hand, as text:
their code is never run.
"""

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from topawr.rewards.estimates import measured_by
from topawr.rewards.method import Estimate, Video
from topawr.rewards.models import Models, Request
from topawr.rewards.scorer import Scorer
from topawr.support.console import note, warn
from topawr.support.errors import TopawrError
from topawr.support.texts import read_text
from topawr.vlm.model import Snippet, Turn, plain

PICTURE = "{picture}"

# Templates by name. In them, {picture} stands for a picture or a video, and {task} for the instruction.
type Prompts = Mapping[str, str]


def checkpoint_of(request: Request, published: str, frame_size: int | None = None) -> Models:
    """The user's checkpoint, or else the `published` one. `frame_size` is a frame's longer side, as its authors run it.

    A server with one model needs no name.
    """
    options = request.models.options
    default = None if request.is_alone and options.server else published
    return Models(replace(options, model=request.checkpoint or default, frame_size=options.frame_size or frame_size))


def choose_prompts(name: str, authors: Prompts | None, ours: Prompts, remedy: str = "") -> Prompts:
    """Ours have the authors' order of pictures and form of answer. The `remedy` says how to get theirs."""
    if authors:
        note(f"{name} is asked with its authors' prompt.")
        return authors
    warn(
        f"{name} is asked in topawr's words, not with the prompt that it was trained on, so it may do "
        f"worse than in its paper. {remedy}".rstrip()
    )
    return ours


def scorer(
    name: str,
    models: Models,
    prompts: Prompts,
    estimate: Callable[[Prompts, Video], Estimate],
    requests: Callable[[int], tuple[int, int]],
    kind: type[Scorer] = Scorer,
) -> Scorer:
    measure = measured_by(partial(estimate, prompts))
    return kind(name, measure, models, "\n".join(prompts.values()), has_checkpoint=True, requests=requests)


def turn(template: str, pictures: Sequence[int | Snippet], most_tokens: int, system: str = "", **texts: str) -> Turn:
    """The template's own tags stay as they are. Those in the `texts` that fill it are made harmless."""
    first, *others = (
        re.sub(r"\{(\w+)\}", lambda match: plain(texts[match[1]]) if match[1] in texts else match[0], chunk)
        for chunk in template.split(PICTURE)
    )
    parts = [first, *(part for pair in zip(pictures, others, strict=True) for part in pair)]
    return Turn(tuple(part for part in parts if part != ""), most_tokens, system)


def authors_texts(file: str, repository: str, checkpoint: str, package: str = "") -> dict[str, str]:
    """The strings in a Python file of the authors, by the name that each is given or that it has in its {braces}.

    It is looked for in the checkpoint's folder, in a clone in the working directory, and beside their `package`.
    """
    spec = find_spec(package) if package else None
    installed = [Path(folder).parent for folder in spec.submodule_search_locations or ()] if spec else []
    for folder in (Path(checkpoint).expanduser(), Path(repository), *installed):
        with suppress(TopawrError, OSError, SyntaxError, ValueError):  # it is not there, or is no Python
            return _strings(ast.parse(read_text(folder / file)))
    return {}


def _strings(source: ast.Module) -> dict[str, str]:
    found = {}
    for node in ast.walk(source):
        match node:
            case ast.Assign([target], ast.Constant(str(text))):
                found[ast.unparse(target)] = text
            case ast.JoinedStr([ast.Constant(str(text)), ast.FormattedValue(ast.Name(name))]):
                found[f"{{{name}}}"] = text
    return found
