"""The tuned sampler: its state, its sweep, and one file for each move."""
