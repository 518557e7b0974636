"""Statistics, signal processing, attacks and their plots. Nothing here ever sees a secret."""

import lazy_loader

# The names are in __init__.pyi. Each is imported on first use, so that a t-test does not wait for matplotlib.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
