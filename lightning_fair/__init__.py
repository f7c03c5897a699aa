"""Train, attack and audit classifiers on tables of people, with PyTorch Lightning."""

import lazy_loader

# Lazy, so that an audit does not wait for torch and Lightning to load.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
