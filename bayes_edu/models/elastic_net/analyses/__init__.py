"""Further analyses of the elastic net."""
