"""Survey designs, plausible values and studies."""
