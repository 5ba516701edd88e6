"""The tuned sampler: its records, its sweep, and one file for each move."""
