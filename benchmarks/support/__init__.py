"""What the benchmarks share: timing, tables, data and the search for attack settings."""
