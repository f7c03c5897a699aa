"""The hardware and library versions that figures were measured on."""

import os
import platform
from importlib import metadata
from pathlib import Path

LIBRARIES = (
    *("lightning_fair", "torch", "pytorch-lightning", "hessQuik", "numpy", "scipy", "pandas", "scikit-learn"),
    *("torchattacks", "foolbox", "adversarial-robustness-toolbox", "fairlearn", "oxonfair"),
)


def _cpu_model() -> str:
    listing = Path("/proc/cpuinfo")
    lines = listing.read_text().splitlines() if listing.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor() or platform.machine()


def _version(library: str) -> str:
    try:
        return f"{library} {metadata.version(library)}"
    except metadata.PackageNotFoundError:
        return f"{library} (not installed)"


def describe_machine() -> str:
    return (
        f"Measured on one thread of {_cpu_model()} ({os.cpu_count()} logical cores, {platform.system()}), with "
        f"Python {platform.python_version()}, {', '.join(map(_version, LIBRARIES))}."
    )
