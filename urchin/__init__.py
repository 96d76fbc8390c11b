"""Spiking language models in pure functional JAX."""

import lazy_loader

# The names stand in __init__.pyi. Each is imported when first used, so that `urchin --help` need not wait for JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)  # pyright: ignore[reportUnsupportedDunderAll]
