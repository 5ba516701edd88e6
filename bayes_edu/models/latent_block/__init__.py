"""The latent block model of right and wrong answers."""
