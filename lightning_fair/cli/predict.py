"""`lightning-fair predict`: score a table with a trained model."""

import argparse

from lightning_fair.cli import TRUST_HELP
from lightning_fair.loading import load


def model_parser(verb: str, description: str) -> argparse.ArgumentParser:
    """A parser with the options that `predict` and `export` share."""
    parser = argparse.ArgumentParser(prog=f"lightning-fair {verb}", description=description, epilog=TRUST_HELP)
    add = parser.add_argument
    add("--ckpt_path", metavar="FILE", required=True, help="RUN/checkpoints/last.ckpt")
    add("--prefix", metavar="TEXT", default="", help="goes before the new names, such as score, if a column has one")
    add("--overwrite", action="store_true", help=f"replace the output even if {verb} did not write it")
    return parser


def main(argv: list[str]) -> int:
    parser = model_parser("predict", "Add the columns score, prediction and probability to every row of a table.")
    add = parser.add_argument
    add("--input", metavar="FILE", required=True, help="CSV, TSV, xlsx, Parquet, or a folder of Parquet files")
    add("--output", metavar="FILE", required=True, help="a .csv, .tsv or .parquet file")
    add("--reasons", metavar="N", type=int, default=0, help="add up to N reasons for each unfavourable decision")
    add("--favourable", metavar="VALUE", help="the class that people want, for --reasons, if fit was not told")
    add("--allow_unlike", action="store_true", help="go on even if most of a column is unlike the training rows")
    add("--devices", metavar="N", type=int, default=1, help="how many processes share Parquet input (1)")
    add("--verbatim", action="store_true", help="do not put an apostrophe before cells that a spreadsheet would run")
    add("--encoding", metavar="NAME", default="utf-8", help="the encoding of a text input (utf-8)")
    add("--decimal", metavar="MARK", help="'.' or ',', if it is not training's and the numbers do not show it")
    add("--sheet", metavar="NAME", help="the sheet of a workbook, if several have the columns")
    options = vars(parser.parse_args(argv))

    # After parsing, so that --help does not wait for torch.
    load("lightning_fair.prediction")
    from lightning_fair.prediction import predict_file

    rows = predict_file(options.pop("ckpt_path"), options.pop("input"), **options)
    print(f"Wrote {rows:,} row{'s' * (rows != 1)} to {options['output']}")
    return 0
