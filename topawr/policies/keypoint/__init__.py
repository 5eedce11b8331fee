"""`policy.type=keypoint`, a LeRobot plug-in. Importing this registers it. LeRobot finds its files by name."""

from topawr.policies.keypoint.configuration_keypoint import KeypointConfig

__all__ = ["KeypointConfig"]
