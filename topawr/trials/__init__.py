"""Trials, judges and statistics."""
