"""Group figures from one count table, as NumPy functions and as torchmetrics."""

import lazy_loader

# Lazy, so that the NumPy half can be used without loading torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
