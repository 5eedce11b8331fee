"""A wrist that is stored across the end of its turn."""

import numpy as np
import pytest

from tests.pushing import write_pushing
from topawr.data.arm import read_arm
from topawr.data.dataset import open_dataset

SWING = 14 * np.sin(np.linspace(0, 2 * np.pi, 40))


def joint_of(episodes, tmp_path, name="wrist_roll"):
    """Its commands are its positions."""
    waiting = iter(episodes)

    def more(length):
        values = np.column_stack([np.linspace(0, np.ptp(episodes) / 40, length), next(waiting)])
        return {"action": list(values), "observation.state": list(values)}

    features = {key: {"dtype": "float32", "names": ["pan", name]} for key in ("action", "observation.state")}
    root = write_pushing(tmp_path / "set", [0 * SWING] * len(episodes), more=more, features=features)
    dataset = open_dataset(str(root))
    return read_arm(dataset, dataset.episodes).joints[1]


@pytest.mark.parametrize("turn", [360, 200, 2 * np.pi])
@pytest.mark.parametrize(
    "degrees",
    [[181 + SWING, 179 - SWING, 170 + SWING / 2], [170 + SWING / 2, 190 + SWING / 2]],
    ids=["within episodes", "between episodes"],
)
def test_it_is_read_as_it_moved(degrees, turn, tmp_path):
    true = np.array(degrees) * turn / 360
    joint = joint_of((true + turn / 2) % turn - turn / 2, tmp_path)
    for series in (joint.positions, joint.commands):
        np.testing.assert_allclose(list(series.values()), true, rtol=1e-5)
    assert (joint.is_wrapped, joint.range) == (True, pytest.approx(np.ptp(true), rel=0.05))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("wrist_roll", 12.5 * SWING),
        ("wrist_roll", SWING + 120 * (np.arange(40) == 20)),
        ("shoulder_lift", np.where(np.arange(40) == 20, 100, -95 + SWING / 4)),
        ("thumb", np.where(SWING > 0, 3.0, -3.0)),
    ],
    ids=["a wide move", "a false value", "a joint that cannot turn round", "a switch"],
)
def test_other_moves_and_real_jumps_stay(name, values, tmp_path):
    joint = joint_of([values, -values], tmp_path, name)
    np.testing.assert_array_equal(joint.positions[0], values.astype(np.float32))
    assert not joint.is_wrapped
