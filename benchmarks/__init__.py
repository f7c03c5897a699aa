"""Speed and quality beside the peers and the targets: `python -m benchmarks --help`.

Every module in this folder is a benchmark, with `run(quick: bool) -> Iterator[Table]` and a docstring whose first
line describes it. Shared code is in `support`, and the code that drives other libraries is in `peers`.
"""
