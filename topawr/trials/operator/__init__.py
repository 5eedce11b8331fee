"""The person beside a robot: their keys and their pedal, and the sounds that they hear."""
