"""The weighting methods: from progress to one weight for each frame."""
