"""The manual says what the program does."""

import ast
import re
import shlex
import sys
from pathlib import Path
from types import SimpleNamespace

import typer

import topawr
from docs.tools import reference
from topawr.assess.flaws.registry import FLAWS
from topawr.assess.removals import MEANINGS
from topawr.checks import registry as checks
from topawr.cli import app
from topawr.rewards import registry as rewards

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def commands(text):
    lines = re.findall(r"^ +topawr .*", text.replace("\\\n", " "), re.MULTILINE)
    return [[word for word in shlex.split(line, comments=True)[1:] if word != "&"] for line in lines]


def every_command(group=None, words=()):
    command = group or typer.main.get_command(app)
    yield words, command
    for name, each in getattr(command, "commands", {}).items():
        yield from every_command(each, (*words, name))


def test_every_command_in_the_manual_and_in_help_has_only_flags_that_exist(cli):
    known = dict(every_command())
    helps = {words: cli(*words, "--help").stdout for words in known}
    assert all(re.search(r"Examples?:\s+topawr " + " ".join(words), text) for words, text in helps.items())
    for words in commands("\n".join([*helps.values(), *(page.read_text("utf-8") for page in PAGES)])):
        name = tuple(words[:2]) if words[0] == "sim" else tuple(words[:1])
        known[name].make_context(name[-1], words[len(name) :])


def test_every_link_leads_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings], (
                    page.name,
                    anchor,
                )


def test_every_message_in_troubleshooting_is_one_that_is_printed():
    nodes = [node for file in ROOT.glob("topawr/**/*.py") for node in ast.walk(ast.parse(file.read_text("utf-8")))]
    texts = "\n".join(node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    cells = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/troubleshooting.md").read_text("utf-8"), re.MULTILINE)
    messages = [message for cell in cells for message in re.findall("`(.*?)`", cell)]
    assert len(messages) > 20
    assert [message for message in messages if message not in texts] == []


def test_the_reference_is_up_to_date():
    for path, text in reference.pages().items():
        assert path.read_text("utf-8") == text, "Run `make reference`."


def test_the_help_names_every_reward():
    (flag,) = [each for each in typer.main.get_command(app).commands["relabel"].params if each.name == "reward"]
    assert set(rewards.reward_names()) <= set(re.findall(r"[\w+]+", flag.help))


def test_the_architectures_flaw_reward_and_check_need_only_their_line_in_a_registry(squares, monkeypatch):
    flaw, reward, check = {}, {}, {}
    sources = re.findall(r"```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text("utf-8"), re.DOTALL)
    for source, names in zip(sources, (flaw, reward, check), strict=True):
        exec(source, names)
    monkeypatch.setitem(sys.modules, "topawr.rewards.difference", SimpleNamespace(**reward))
    monkeypatch.setitem(rewards._MODULES, "difference", "difference")
    monkeypatch.setattr(checks, "CHECKS", (*checks.CHECKS, check["check"]))
    monkeypatch.setattr("topawr.assess.assessment.FLAWS", (*FLAWS, flaw["OVERTIME"]))
    monkeypatch.setitem(MEANINGS, "overtime", flaw["OVERTIME"].meaning)  # it was read from the registry at import
    result = topawr.relabel(squares, reward="difference")
    assert result.to_pandas().query("weight == 0").frame_index.min() == 40
    assert result.signal.gain["real"] > 0 == result.signal.gain["frozen"]
    assert [each.episode for each in result.findings if each.kind == "brief"] == list(range(14))
    assert "It lasts under 6 s" in topawr.report(result.path, videos=False).path.read_text("utf-8")
