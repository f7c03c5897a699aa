from .count_metrics import GapIntervals as GapIntervals
from .count_metrics import GapRatios as GapRatios
from .count_metrics import GroupRates as GroupRates
from .count_metrics import RiskMeasures as RiskMeasures
from .gaps import FairnessGaps as FairnessGaps
from .score_metrics import Consistency as Consistency
from .score_metrics import GroupAUC as GroupAUC
from .score_metrics import GroupCalibration as GroupCalibration
