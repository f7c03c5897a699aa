from .audit_page import write_report as write_report
from .boundary import Boundary as Boundary
from .boundary import draw_boundary as draw_boundary
from .replacing import require_free as require_free
from .terminal import print_summary as print_summary
