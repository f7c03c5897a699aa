import sys

from lightning_fair.cli import main

sys.exit(main())
