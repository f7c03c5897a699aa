"""Other libraries, each driven at its best. Install them with `pip install --no-deps -r benchmarks/peers.txt`."""
