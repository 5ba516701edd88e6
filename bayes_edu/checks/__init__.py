"""Checks that every model gets by supplying its graph."""
