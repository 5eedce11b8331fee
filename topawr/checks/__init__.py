"""Checks of the cameras and the joints, one file for each. `relabel` runs those in `registry`."""
