"""Further analyses of a trial or of its fit."""
