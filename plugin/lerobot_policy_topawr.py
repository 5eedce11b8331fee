"""LeRobot's commands import each installed distribution whose name begins with `lerobot_policy_`.

`topawr.pth` puts this folder on Python's path, and the `.egg-info` beside this file gives it that name.
"""

import topawr.policies.keypoint  # noqa: F401
