"""Reward methods, which turn episodes into progress, and the check on their signal."""
