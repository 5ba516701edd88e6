"""The Bayesian elastic-net logit."""
