"""A run, from its request to its result: check, look up, split, execute."""
