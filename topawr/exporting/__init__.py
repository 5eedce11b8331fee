"""The cleaned dataset: what to remove, and how to write the rest in LeRobot's format v3.0."""
