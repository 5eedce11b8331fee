"""What the published reward models share: each is a VLM with its own checkpoint, trained on its own prompt.

Their authors' prompts are not ours to ship. Each is read from the authors' files where those are at hand, as text:
their code is never run.
"""

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

from topawr.rewards.method import Method
from topawr.rewards.scorer import Models, Options, Scorer
from topawr.support.console import note, warn
from topawr.support.errors import TopawrError
from topawr.support.texts import read_text
from topawr.vlm.model import Snippet, Turn, plain

PICTURE = "{picture}"

# Templates by name. In them, {picture} stands for a picture or a video, and {task} for the instruction.
type Prompts = Mapping[str, str]


@dataclass(frozen=True)
class PublishedModel:
    name: str
    # Its id on the Hub.
    checkpoint: str
    method: Callable[[Prompts], Method]
    # In our words, with the authors' order of pictures and form of answer.
    own_prompts: Prompts
    # From the checkpoint's name. None if they are not at hand.
    authors_prompts: Callable[[str], Prompts | None] = lambda checkpoint: None
    # What the user can do to get those.
    prompt_remedy: str = ""
    # A frame's longer side, as its authors run it.
    frame_size: int | None = None
    # Whether the published checkpoint can only be loaded by running code that comes with it.
    has_remote_code: bool = False

    def scorer(self, options: Options, checkpoint: str, alone: bool) -> Scorer:
        """Unless the reward is `alone`, --model is another reward's. A server with one model needs no name."""
        default = "" if alone and options.server else self.checkpoint
        checkpoint = checkpoint or (str(options.model or "") if alone else "") or default
        if self.has_remote_code and checkpoint == self.checkpoint and not options.server:
            raise TopawrError(
                f"{checkpoint} can only be loaded by running its authors' code, and topawr does not do that.",
                f"If you trust it, run `vllm serve {checkpoint} --trust-remote-code` and add --server "
                "http://localhost:8000/v1. Or give --model a copy in the InternVL format of transformers.",
            )
        models = Models(replace(options, model=checkpoint or None, frame_size=options.frame_size or self.frame_size))
        prompts = self.authors_prompts(checkpoint or models.source.name)
        if prompts:
            note(f"{self.name} is asked with its authors' prompt.")
        else:
            warn(
                f"{self.name} is asked in topawr's words, not with the prompt that it was trained on, so it may do "
                f"worse than in its paper. {self.prompt_remedy}".rstrip()
            )
        prompts = prompts or self.own_prompts
        return Scorer(replace(self.method(prompts), prompt="\n".join(prompts.values())), models)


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
