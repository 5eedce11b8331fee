"""One offline HTML page for labels, audits, training runs and evaluations, and videos for it."""
