"""The graph's time and memory as episodes are added. The features are random; encoding them is not timed.

python -m benchmarks.graph_scale
"""

import resource
import time

import numpy as np

from topawr.rewards.fitting import Track
from topawr.rewards.published.graph import GraphReward

# 20 seconds at 4 nodes a second.
NODES = 80

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    looks = rng.standard_normal((NODES, 88, 64), np.float32).astype(np.float16)
    anchors = np.arange(NODES)
    for episodes in (50, 500):
        tracks = [
            Track(
                (str(n), "task"),
                anchors / 4,
                anchors,
                rng.normal(size=(NODES, 6)).cumsum(axis=0),
                {"top": rng.permutation(looks)},
            )
            for n in range(episodes)
        ]
        started = time.perf_counter()
        model = GraphReward().learn(tracks, {}, {}, 0)
        for track in tracks:
            model.measure(track)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"{episodes} episodes: {time.perf_counter() - started:.1f} s, peak memory {peak:.1f} GB")
