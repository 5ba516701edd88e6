"""Numba primitives that several sweeps use."""
