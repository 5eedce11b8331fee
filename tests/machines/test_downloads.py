"""A model's first download: the real Hub client, against a small server on this machine."""

import hashlib
import shutil

import pytest
import transformers
from huggingface_hub import constants, file_download, utils

from tests.data.test_hub import COMMIT, Hub, files_of, serving
from topawr.data import hub as datasets_hub
from topawr.rewards.fitted import encoder
from topawr.rewards.published import patches
from topawr.support.errors import TopawrError
from topawr.vlm.loading import find_model


class ModelHub(Hub):
    def do_GET(self):
        name, headers = self.path.partition("/resolve/")[2].partition("/")[2], {"X-Repo-Commit": COMMIT}
        if name not in self.server.files:
            return self.reply(b"{}", 404, headers | {"X-Error-Code": "EntryNotFound"})
        content = self.server.files[name]
        return self.reply(content, headers=headers | {"ETag": hashlib.sha1(content).hexdigest()})

    do_HEAD = do_GET


@pytest.fixture(scope="module")
def in_parts(qwen, tmp_path_factory):
    parts = shutil.copytree(
        qwen, tmp_path_factory.mktemp("qwen") / "parts", ignore=shutil.ignore_patterns("*.safetensors")
    )
    transformers.AutoModelForImageTextToText.from_pretrained(qwen).save_pretrained(parts, max_shard_size="500KB")
    return parts


@pytest.fixture
def hub(in_parts, tmp_path, monkeypatch):
    """It serves the small Qwen3-VL, in several parts as the large ones are, under every name."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    with serving(files_of(in_parts), monkeypatch, ModelHub) as server:
        yield server


def test_the_size_is_said_once_and_the_hubs_bars_stay_on(hub, capsys):
    utils.enable_progress_bars()
    capsys.readouterr()
    find_model("me/qwen", "cpu").load()
    printed = capsys.readouterr().err
    assert "Downloading me/qwen (1 MB) to " in printed
    assert "Loading weights" not in printed
    assert not utils.are_progress_bars_disabled()
    hub.files = {name: content for name, content in hub.files.items() if not name.endswith(".safetensors")}
    find_model("me/qwen", "cpu").load()
    assert "Downloading" not in capsys.readouterr().err


def test_a_disk_that_is_too_small_is_found_first(hub, monkeypatch):
    source, usage = find_model("me/qwen", "cpu"), shutil.disk_usage(".")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=100_000))
    with pytest.raises(TopawrError, match=r"is a download of 1 MB(.|\n)*HF_HOME"):
        source.load()


LOADERS = {
    "vlm": lambda: find_model("me/qwen", "cpu").load(),
    "graph": lambda: patches.PatchEncoder("cpu")._model,
    "fitted": lambda: encoder.Encoder("cpu")._file,
}


@pytest.mark.parametrize("user", LOADERS)
def test_a_failed_xet_transfer_is_explained(user, hub, monkeypatch):
    """Xet itself does not run. Its error is raised where the transfer would be."""
    hub.files["model.safetensors"], fetch = b"weights", file_download.http_get

    def transfer(url, *rest, **options):
        if url.endswith(".safetensors"):
            raise RuntimeError("Data processing error: CAS service error")
        return fetch(url, *rest, **options)

    monkeypatch.setattr(file_download, "http_get", transfer)
    with pytest.raises(TopawrError, match=r"CAS service error(.|\n)*HF_HUB_DISABLE_XET=1"):
        LOADERS[user]()


def test_so_is_that_of_a_dataset(tmp_path, monkeypatch):
    def transfer(*_, **__):
        raise RuntimeError("Data processing error: CAS service error")

    monkeypatch.setattr(datasets_hub.HfApi, "upload_file", transfer)
    with pytest.raises(TopawrError, match="HF_HUB_DISABLE_XET=1"):
        datasets_hub.upload("me/cubes", tmp_path / "labels.parquet", "scores/labels.parquet")
