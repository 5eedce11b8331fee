"""Decides everything about every episode, from stored measurements, the joints and the marks. It needs no model."""
