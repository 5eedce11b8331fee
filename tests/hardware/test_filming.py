import numpy as np
from lerobot.datasets.compute_stats import RunningQuantileStats

from topawr.data.video import scan_file
from topawr.hardware.filming import Film


def test_a_film_has_every_frame_and_the_statistics_that_lerobot_would_take(tmp_path):
    pictures = np.random.default_rng(0).integers([0, 40, 200], [90, 180, 256], (7, 48, 64, 3)).astype(np.uint8)
    film, stock = Film(tmp_path / "film.mp4", 10), RunningQuantileStats()
    for picture in pictures:
        film.add(picture)
    stock.update(pictures)
    ours, theirs = film.finish(), stock.get_statistics()
    assert ours.keys() == theirs.keys()
    for name, values in theirs.items():
        np.testing.assert_allclose(ours[name], values, atol=0.1)
    np.testing.assert_allclose(scan_file(film.path).times, np.arange(7) / 10)
