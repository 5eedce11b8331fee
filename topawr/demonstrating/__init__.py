"""`topawr record`: demonstrations with the leader arm, at the starts that need them."""
