"""The review page: a server on this machine that plays a dataset and takes marks."""
