"""Recipes, weighted batches and losses, and the loop that trains LeRobot's own policies."""
