"""`lightning-fair export`: write a trained model as ONNX."""

from lightning_fair.cli.predict import model_parser
from lightning_fair.loading import load


def main(argv: list[str]) -> int:
    parser = model_parser(
        "export", "Write one ONNX file that turns raw columns into score, prediction and probability."
    )
    parser.add_argument("--output", metavar="FILE", required=True, help="an .onnx file")
    options = parser.parse_args(argv)

    # After parsing, so that --help does not wait for torch.
    load("lightning_fair.export")
    from lightning_fair.export import export_onnx

    export_onnx(options.ckpt_path, options.output, prefix=options.prefix, overwrite=options.overwrite)
    print(f"Wrote {options.output}")
    return 0
