"""Interaction factor analysis of student and teacher pairs."""
