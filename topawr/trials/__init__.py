"""Plans, the trial loop (`loop.py`), judges and statistics. `robots/` has the places where trials run."""
