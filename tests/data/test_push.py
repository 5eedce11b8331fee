"""Uploads of an export and of a policy, to the small server of test_hub.py."""

from pathlib import Path

import pytest
from huggingface_hub import constants

import topawr
from tests import tiny
from tests.data import test_hub
from tests.data.test_hub import Repository, files_of
from tests.pushing import STEADY, write_pushing
from topawr.support.errors import TopawrError
from topawr.support.hub import upload_folder


@pytest.fixture
def hub(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "made-up")
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)  # this server does not speak it
    with test_hub.serving({"meta/info.json": b"{}"}, monkeypatch) as server:
        yield server


@pytest.fixture
def source(tmp_path):
    return write_pushing(tmp_path / "set", [STEADY, STEADY[:40]])


def test_an_export_is_uploaded_only_with_push_and_never_over_a_dataset(hub, source):
    topawr.export(source, out="local")
    topawr.export(source, push="me/clean", dry_run=True)
    with pytest.raises(TopawrError, match="already has a dataset"):
        topawr.export(source, out="clean", push="me/cubes")
    assert (hub.uploaded, hub.asked, Path("clean").exists()) == ({}, {}, False)

    result = topawr.export(source, out="clean", push="me/clean")
    assert result.pushed.endswith("/datasets/me/clean")
    assert hub.others["me/clean"] == Repository(files_of(result.root), private=True, tags=["v3.0"])
    with pytest.raises(TopawrError, match="already has a dataset"):
        topawr.export(source, out="clean", push="me/clean")


def test_nothing_goes_to_a_public_repository_unless_that_is_asked_for(hub, source):
    hub.others["me/open"] = Repository({".gitattributes": b""}, private=False)
    push = ["steps=1", "policy.push_to_hub=true", "policy.repo_id=me/open"]
    for call in (
        lambda: topawr.export(source, out="clean", push="me/open"),
        lambda: tiny.train(tiny.SQUARES, *push),
        lambda: upload_folder("me/open", "model", source, "It became public during the work."),
    ):
        with pytest.raises(TopawrError, match="is public"):
            call()
    assert (hub.uploaded, Path("clean").exists(), list(Path().glob("outputs/train/*"))) == ({}, False, [])
    tiny.train(tiny.SQUARES, *push, "policy.private=false")
    assert "model.safetensors" in hub.others["me/open"].files


@pytest.mark.parametrize("out", ["clean", "another", None])
@pytest.mark.parametrize("allowed", [0, 1, 2], ids=["at once", "after the README", "before the tag"])
def test_an_interrupted_push_is_finished_by_running_it_again(allowed, out, hub, source):
    hub.changes_left = allowed
    with pytest.raises(TopawrError, match="same command again"):
        topawr.export(source, out="clean", push="me/clean")
    hub.changes_left = 99
    result = topawr.export(source, out=out, push="me/clean")
    assert hub.others["me/clean"] == Repository(files_of(result.root), private=True, tags=["v3.0"])


def test_an_export_from_before_a_new_cut_is_not_pushed_or_mixed_with_the_new_one(hub, source):
    hub.changes_left = 2
    with pytest.raises(TopawrError, match="same command again"):
        topawr.export(source, out="clean", push="me/clean")
    hub.changes_left = 99
    topawr.mark(source, cut="0:0-1")
    for out, message in (("clean", "not an empty folder"), ("another", "use a new id")):
        with pytest.raises(TopawrError, match=message):
            topawr.export(source, out=out, push="me/clean")
    assert hub.changes_left == 99


@pytest.mark.parametrize("kind", ["dataset", "model"])
def test_no_cache_is_uploaded(kind, hub):
    for name in ("kept.json", ".cache/topawr/commit", ".cache/huggingface/x", "meta/.cache/y", "scores/.lock"):
        Path("folder", name).parent.mkdir(parents=True, exist_ok=True)
        Path("folder", name).write_text("{}")
    upload_folder("me/new", kind, Path("folder"), "The card.")
    assert hub.uploaded == {"README.md": b"The card.", "kept.json": b"{}"}
