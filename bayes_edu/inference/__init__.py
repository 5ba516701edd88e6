"""Sampling, convergence, and evaluation of a model's graph."""
