"""The public functions. Each wires the parts below together and returns a result."""
