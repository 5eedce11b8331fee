"""Comparing and tuning rewards. `relabel`, `train` and `eval` never enter it."""
