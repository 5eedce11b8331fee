"""Where a policy runs: an arm, the simulator or a LeRobot environment."""
