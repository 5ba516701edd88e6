"""Probabilistic canonical correlation analysis."""
