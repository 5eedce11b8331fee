"""The public benchmarks: where their data is, how it is laid out, and what their papers measure on it."""
