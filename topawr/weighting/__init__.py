"""Progress to advantage to weight. Pure functions of numpy arrays."""
