"""leaklab: a side-channel evaluation lab for public-key code on small microcontrollers."""

import lazy_loader

# The names are in __init__.pyi. Each is imported on first use, so that the command line starts at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
