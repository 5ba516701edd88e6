"""Further analyses of a model or a fit, one to a file."""
