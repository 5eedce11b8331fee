"""How an episode ends, for the question whether it succeeded."""

import io

from PIL import Image

from topawr.data.dataset import Dataset
from topawr.data.episode import Episode

_SIDE = 480


def last_frame(dataset: Dataset, episode: Episode, camera: str) -> bytes:
    """As a JPEG."""
    dataset.fetch_videos([episode], camera)
    footage = episode.footage(camera)
    picture = Image.fromarray(footage.read([len(footage) - 1])[0])
    picture.thumbnail((_SIDE, _SIDE))
    picture.save(file := io.BytesIO(), "JPEG", quality=88)
    return file.getvalue()
