"""The time and peak memory of a fresh Python process, start-up included."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

COMMAND = ("-m", "lightning_fair")

# Linux starts a child's peak memory at its parent's, so the parent has to be a small process and not this one.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(code)
"""
_MAXRSS_PER_MEGABYTE = 1e6 if sys.platform == "darwin" else 1e6 / 1024


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    output: str


class ProcessError(RuntimeError):
    pass


def run_python(arguments: Sequence[str], folder: Path) -> Cost:
    launch = [sys.executable, "-S", "-c", _LAUNCHER, sys.executable, *arguments]
    done = subprocess.run(launch, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise ProcessError(f"python {' '.join(arguments)} failed:\n{done.stderr[-2000:]}")
    seconds, peak = map(float, done.stdout.split())
    return Cost(seconds, peak / _MAXRSS_PER_MEGABYTE, done.stderr)


def checkpoint_in(folder: Path) -> Path:
    return next(folder.rglob("last.ckpt"))
