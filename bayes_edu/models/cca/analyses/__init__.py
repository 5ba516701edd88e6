"""Further analyses, one to a file."""
