"""The guarded arm, its rig profile, and the checks before it moves."""
