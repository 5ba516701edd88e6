"""The tuned sampler, with the groups integrated out."""
