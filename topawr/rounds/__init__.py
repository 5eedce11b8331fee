"""Rounds: run a policy, label its trials, train on them, and keep the best."""
