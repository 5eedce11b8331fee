import numpy as np

from tests.pushing import STEADY, write_pushing
from topawr.checks.registry import check_recording
from topawr.data.dataset import open_dataset


def test_a_wrist_that_passes_180_degrees_is_named_once_and_is_no_jump(tmp_path):
    swings = iter(range(14, 20))

    def more(length):
        roll = 180 + next(swings) * np.sin(np.linspace(0, 2 * np.pi, length))
        values = list(np.column_stack([90 * STEADY, (roll + 180) % 360 - 180]))
        return {"action": values, "observation.state": values}

    features = {key: {"dtype": "float32", "names": ["pan", "wrist_roll"]} for key in ("action", "observation.state")}
    dataset = open_dataset(str(write_pushing(tmp_path / "set", [STEADY] * 6, more=more, features=features)))
    found = check_recording(dataset, dataset.episodes, [], {}).findings
    assert [(x.kind, x.subject) for x in found if x.kind.startswith("joint")] == [("joint_wraps", "wrist_roll")]
