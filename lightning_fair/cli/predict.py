"""`lightning-fair predict`: score a table with a trained model."""

import argparse
from pathlib import Path


def model_parser(verb: str, description: str) -> argparse.ArgumentParser:
    """A parser with the options that `predict` and `export` share."""
    parser = argparse.ArgumentParser(prog=f"lightning-fair {verb}", description=description)
    parser.add_argument(
        "--ckpt_path", metavar="FILE", required=True, type=_checkpoint, help="RUN/checkpoints/last.ckpt"
    )
    parser.add_argument(
        "--prefix", metavar="TEXT", default="", help="goes before 'score' and 'prediction', if a column has that name"
    )
    return parser


def _checkpoint(text: str) -> Path:
    return Path(text).expanduser()


def main(argv: list[str]) -> int:
    parser = model_parser("predict", "Add the columns score and prediction to every row of a table.")
    add = parser.add_argument
    add("--input", metavar="FILE", required=True, help="CSV, TSV, xlsx, Parquet, or a folder of Parquet files")
    add("--output", metavar="FILE", required=True, help="a .csv, .tsv or .parquet file")
    add("--devices", metavar="N", type=int, default=1, help="how many processes share Parquet input (1)")
    add("--verbatim", action="store_true", help="do not put an apostrophe before cells that a spreadsheet would run")
    add("--encoding", metavar="NAME", default="utf-8", help="the encoding of a text input (utf-8)")
    add("--decimal", metavar="MARK", help="'.' or ',', if the numbers do not show which marks decimals")
    add("--sheet", metavar="NAME", help="the sheet of a workbook, if several have the columns")
    options = vars(parser.parse_args(argv))

    # After parsing, so that --help does not wait for Lightning.
    from lightning_fair.prediction import predict_file

    rows = predict_file(options.pop("ckpt_path"), options.pop("input"), **options)
    print(f"Wrote {rows:,} row{'s' * (rows != 1)} to {options['output']}")
    return 0
