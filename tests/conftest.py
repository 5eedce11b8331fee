import gc
import os
import shutil
import tempfile
from pathlib import Path

# Before Hugging Face's libraries read it: LeRobot leaves a cache entry for every dataset that it opens.
_scratch = tempfile.TemporaryDirectory()
os.environ["HF_DATASETS_CACHE"] = _scratch.name
# A port's lock is a temporary file, named after the device. One worker may get the pseudo-terminal that another has
# just unplugged, and still holds the lock of.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["TMPDIR"] = tempfile.tempdir = _scratch.name

import pytest  # noqa: E402
from typer.testing import CliRunner  # noqa: E402

import topawr  # noqa: E402
from tests import lockstep, scripted  # noqa: E402
from topawr.cli import app  # noqa: E402
from topawr.rewards.scorer import Models  # noqa: E402
from topawr.sim.tasks import TASKS  # noqa: E402

# What needs torch or POSIX is imported in its fixture, so that the tests in fast.txt need neither.

SHARED = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(autouse=True)
def _own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_LEROBOT_HOME", str(tmp_path / "lerobot"))
    for name in ("HF_LEROBOT_CALIBRATION", "TOPAWR_API_KEY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """Calls `make(folder)` in a working directory of its own, and returns the folder."""

    def call(name, make):
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(tmp_path_factory.mktemp(name))
            make(Path.cwd() / name)
            return Path.cwd() / name

    return call


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the public test recordings are not in ../shared/data")
    return SHARED


@pytest.fixture
def shared_copy(shared, tmp_path):
    def copy(name):
        folder = shutil.copytree(shared / name, tmp_path / Path(name).name, copy_function=shutil.copyfile)
        for path in (folder, *folder.rglob("*")):
            path.chmod(0o755)
        return folder

    return copy


@pytest.fixture(scope="session")
def qwen(made_once):
    """A small Qwen3-VL with random weights."""
    from benchmarks import random_qwen

    return made_once("qwen", random_qwen.save)


@pytest.fixture(scope="session")
def recorded(made_once):
    """Six episodes of the clean scene. Tests that write use `dataset`."""
    return made_once("cubes", lambda folder: topawr.sim_record("pick_cube", 6, folder, seed=100, scene="clean"))


@pytest.fixture
def dataset(recorded, tmp_path):
    return shutil.copytree(recorded, tmp_path / "me" / "cubes")


@pytest.fixture(scope="session")
def _labelled(made_once, recorded):
    def make(folder):
        shutil.copytree(recorded, folder)
        topawr.relabel(folder, reward="graph")

    return made_once("labelled", make)


@pytest.fixture(autouse=True)
def _shared_labels_stay(request):
    """A test that rewrote them would fail another one, and only in some orders."""
    is_used = "_labelled" in request.fixturenames
    files = list(request.getfixturevalue("_labelled").glob("scores/*.parquet")) if is_used else []
    before = [file.read_bytes() for file in files]
    yield
    assert [file.read_bytes() for file in files] == before, "The labels that all tests share were changed."


@pytest.fixture
def labelled(_labelled, tmp_path):
    return shutil.copytree(_labelled, tmp_path / "me" / "labelled")


@pytest.fixture(scope="session")
def state_policy(made_once, _labelled):
    data = {"repo_id": _labelled}
    return made_once("state", lambda out: topawr.train("awr_sim_pick_cube", dataset=data, steps=5, output_dir=out))


@pytest.fixture(scope="session")
def camera_policy(made_once, _labelled):
    data = {"repo_id": _labelled}
    return made_once("camera", lambda out: topawr.train("awr_sim_camera", dataset=data, steps=3, output_dir=out))


@pytest.fixture(scope="session")
def _squares(made_once):
    from benchmarks import footage

    return made_once("squares", lambda folder: footage.write_dataset(folder, range(40, 54)))


@pytest.fixture
def squares(_squares, tmp_path):
    """Fourteen made-up episodes in which a square crosses a table. They have a camera and nothing else."""
    return shutil.copytree(_squares, tmp_path / "me" / "squares")


@pytest.fixture
def model(monkeypatch):
    """A scripted model, which every command then uses, as on a machine with a GPU."""
    made = scripted.ScriptedVlm()
    monkeypatch.setattr(Models, "source", made)
    monkeypatch.setattr("topawr.vlm.default.fits_qwen", lambda device: True)
    return made


@pytest.fixture
def cli():
    """Runs the command line in this process. A traceback fails the test."""
    return lambda *words: CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)


@pytest.fixture
def patient(monkeypatch):
    lockstep.be_patient(monkeypatch.setattr)


@pytest.fixture
def arm_with_leader(tmp_path, patient):
    from tests import rig
    from topawr.sim.server import VirtualArm

    with VirtualArm(TASKS["pick_cube"], tmp_path / "arm", with_leader=True) as virtual:
        rig.brisk(virtual)
        virtual.camera_fps = 10
        yield virtual


@pytest.fixture
def arm(tmp_path, patient):
    from tests import rig
    from topawr.sim.server import VirtualArm

    gc.freeze()  # a full collection of the test process would silence the servos for half a second
    with VirtualArm(TASKS["pick_cube"], tmp_path / "arm") as virtual:
        rig.brisk(virtual)
        virtual.camera_fps = 10  # drawing would take most of a core
        yield virtual
    gc.unfreeze()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def opened(browser):
    """Opens a page from the disk, with the network switched off."""
    context, faults = browser.new_context(offline=True), []

    def call(path):
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url))
        page.goto(path.resolve().as_uri())
        return page

    yield call
    context.close()
    assert not faults
