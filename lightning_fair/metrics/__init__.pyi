from .gaps import FairnessGaps as FairnessGaps
