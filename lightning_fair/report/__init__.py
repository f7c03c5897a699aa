"""Show an audit record as a web page or in the terminal."""

import lazy_loader

# Lazy, so that a summary in the terminal does not wait for matplotlib.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
