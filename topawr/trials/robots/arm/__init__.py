"""One SO-100 or SO-101 or two, real or virtual: the checks before they move, and their trials."""
