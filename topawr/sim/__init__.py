"""A simulated SO-100: its scene, tasks and demonstrator, and a virtual servo bus in front of it."""
