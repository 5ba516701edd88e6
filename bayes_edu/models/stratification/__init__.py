"""Latent principal stratification."""
