"""A robot that drives while its arm stands still."""

import numpy as np

from tests.pushing import write_pushing
from topawr.data.dataset import open_dataset
from topawr.motion.measure import measure_motion


def test_a_drive_is_no_stop_but_a_wait_before_it_is(tmp_path):
    reach = np.concatenate([np.zeros(60), np.linspace(1, 50, 40)])
    speed = np.concatenate([np.zeros(20), np.full(40, 0.1), np.zeros(40)])
    values = list(np.column_stack([reach, -reach, speed]))
    names = {"dtype": "float32", "names": ["pan.pos", "lift.pos", "x.vel"]}
    keys = ("action", "observation.state")
    root = write_pushing(
        tmp_path / "set",
        [0 * reach] * 3,
        more=lambda _: dict.fromkeys(keys, values),
        features=dict.fromkeys(keys, names),
    )
    dataset = open_dataset(str(root))
    assert measure_motion(dataset, dataset.episodes)[0].stops == ((0, 20),)
