"""One file for each check. `registry` lists those that read the recording."""
