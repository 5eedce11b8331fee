"""What `--robot` names: an arm, the simulator, or one of LeRobot's environments.

To add a robot, write one file like `simulator.py`, with a `Robot` and its `Station`, and name it in `registry.py`.
"""
