"""Updates that several sweeps share."""
