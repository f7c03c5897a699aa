"""Run benchmarks on one thread, and print their tables as Markdown. Anything else goes to standard error."""

import argparse
import contextlib
import importlib
import os
import pkgutil
import sys
import time
import traceback
from pathlib import Path
from typing import TextIO

from benchmarks.support.machine import describe_machine

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def benchmark_names() -> list[str]:
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    return [module.name for module in modules if not module.ispkg and not module.name.startswith("_")]


def print_benchmark(name: str, quick: bool, page: TextIO) -> None:
    start = time.perf_counter()
    module = importlib.import_module(f"benchmarks.{name}")
    # Imported late, as the thread variables are read on import, and importing Lightning resets its log level.
    from lightning_fair.config.quiet import quiet_lightning

    print(f"\n## {name}\n\n{(module.__doc__ or '').splitlines()[0]}", file=page, flush=True)
    with quiet_lightning():
        for table in module.run(quick):
            print(f"\n{table}", file=page, flush=True)
    print(f"{name} took {time.perf_counter() - start:.0f} s", file=sys.stderr)


def main() -> int:
    """Returns 1 if a benchmark could not run. A missed target is a result, not a failure."""
    known = benchmark_names()
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default all of: {', '.join(known)}")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, only to check that everything runs")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"there is no benchmark {unknown[0]!r}; choose from {', '.join(known)}")
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))

    page, failed = sys.stdout, []
    print(describe_machine())
    if options.quick:
        print("\n**Quick run: the sizes are not those of the targets, so the figures and results mean nothing.**")
    for name in options.names or known:
        try:
            with contextlib.redirect_stdout(sys.stderr):
                print_benchmark(name, options.quick, page)
        except Exception:
            # The others take minutes, and are still worth having.
            traceback.print_exc()
            failed.append(name)
    if failed:
        print(f"\n**Did not finish: {', '.join(failed)}.** The peers to install are in `benchmarks/peers.txt`.")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
