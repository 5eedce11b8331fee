"""The label file: write, resume, merge, read."""
