import json

import pytest

from topawr.data import choose
from topawr.data.dataset import open_dataset
from topawr.data.profile import dataset_profile
from topawr.support.errors import TopawrError


@pytest.mark.parametrize(
    ("name", "version", "episodes", "task"),
    [
        ("datasets/gr1_sim_v20", "v2.0", 5, "pick the squash from the counter and place it in the plate"),
        ("datasets/so101_chess_v21", "v2.1", 5, "Move the white rook to D4 on the chessboard."),
        ("datasets/bi_so101_v30_no_video", "v3.0", 50, "Clean the desk"),
        ("metadata/so101_50ep_top_phone_v30", "v3.0", 50, "Pick the tiger and place near elephant"),
        ("metadata/so101_dual_v21", "v2.1", 1, "XR teleop recording"),
    ],
)
def test_every_format_opens(shared, name, version, episodes, task):
    dataset = open_dataset(str(shared / name))
    assert (dataset.version, len(dataset.episodes), dataset.episodes[0].task) == (version, episodes, task)
    assert dataset.repo_id == name


@pytest.mark.parametrize("name", ["eval_aborted_v30", "so100_empty_v30"])
def test_an_aborted_recording_is_explained(shared, name):
    with pytest.raises(TopawrError, match="has no episodes"):
        open_dataset(str(shared / "metadata" / name))


def test_a_declared_camera_without_files_is_passed_over(shared):
    assert choose.choose_camera(open_dataset(str(shared / "datasets/gr1_sim_v20")), None).endswith("ego_view")


def test_a_dataset_without_videos_is_explained(shared):
    with pytest.raises(TopawrError, match="no video files"):
        choose.choose_camera(open_dataset(str(shared / "datasets/bi_so101_v30_no_video")), None)


@pytest.mark.parametrize(
    ("name", "camera"), [("metadata/gr00t_cube_to_bowl_v21", "front"), ("metadata/so101_dual_v21", "head")]
)
def test_a_fixed_camera_is_preferred(shared_copy, name, camera):
    dataset = open_dataset(str(shared_copy(name)))
    for path, _ in dataset.episodes[0].videos.values():
        path.parent.mkdir(parents=True)
        path.touch()
    assert choose.choose_camera(dataset, None) == f"observation.images.{camera}"


def test_damaged_metadata_and_a_parent_folder_are_explained(dataset):
    with pytest.raises(TopawrError, match=f"Did you mean {dataset}"):
        open_dataset(str(dataset.parent))
    info = json.loads((dataset / "meta/info.json").read_text())
    (dataset / "meta/info.json").write_text(json.dumps(info | {"codebase_version": "v1.6"}))
    with pytest.raises(TopawrError, match=r"format v1\.6"):
        open_dataset(str(dataset))
    (dataset / "meta/info.json").write_text("{")
    with pytest.raises(TopawrError, match="is damaged"):
        open_dataset(str(dataset))


def test_episode_lists(recorded):
    dataset = open_dataset(str(recorded))
    assert [episode.index for episode in choose.choose_episodes(dataset, "4, 0-2,1")] == [0, 1, 2, 4]
    assert choose.as_ranges([4, 0, 1, 2]) == "0-2,4"
    for text, message in (("3-1", "Cannot read"), ("a", "Cannot read"), ("0-6", "no episode 6")):
        with pytest.raises(TopawrError, match=message):
            choose.choose_episodes(dataset, text)


def test_a_profile_names_a_dataset_and_the_working_directory_wins(tmp_path):
    assert dataset_profile("svla_so101_pickplace").repo_id == "lerobot/svla_so101_pickplace"
    (tmp_path / "datasets").mkdir()
    (tmp_path / "datasets/svla_so101_pickplace.yaml").write_text("repo_id: me/mine")
    assert dataset_profile("svla_so101_pickplace").repo_id == "me/mine"
