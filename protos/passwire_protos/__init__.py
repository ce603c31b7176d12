"""The Passwire protocol, and the logic that both of its ends need."""
