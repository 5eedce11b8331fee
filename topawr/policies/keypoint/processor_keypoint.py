"""The keypoint policy needs only LeRobot's usual steps. Training adds those for relative actions."""

from lerobot.processor import make_default_pre_post_processors as make_keypoint_pre_post_processors

__all__ = ["make_keypoint_pre_post_processors"]
