"""One file for each kind of flaw: what takes frames out of training and out of the export. `registry` lists them."""
