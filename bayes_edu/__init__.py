"""Fast, checked Bayesian models for education research."""

import warnings

import lazy_loader

# ArviZ 1.3 calls two methods that xarray 2026.12 deprecates. Users cannot act on that notice.
warnings.filterwarnings("ignore", r"Data\w+\.(ds|to_array) is deprecated", FutureWarning, "arviz")

# The exports are listed in __init__.pyi; each loads on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
