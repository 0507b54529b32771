"""The benchmarks. Each module has a `run(options)` that prints its table."""
