"""`lightning-fair study`: a grid of runs over many seeds."""

import argparse

from lightning_fair.loading import load


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="lightning-fair study",
        description="Train a grid of runs, and write results.csv and report.html. Run it again to resume.",
    )
    add = parser.add_argument
    add("-c", "--config", metavar="FILE", required=True, help="YAML with a `base` config and a `grid` of arguments")
    add("--out", metavar="DIR", required=True, help="the study's folder")
    add("--jobs", metavar="N", type=int, help="how many processes (one per core, if there is enough work)")
    add("--no_stack", dest="stack", action="store_false", help="train every run as an ordinary fit")
    options = vars(parser.parse_args(argv))

    # After parsing, so that --help does not wait for Lightning.
    load("lightning_fair.study")
    from lightning_fair.study import run_study

    return int((run_study(**options)["status"] == "failed").any())
