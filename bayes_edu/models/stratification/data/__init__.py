"""A trial's tables, cleaned and arranged."""
