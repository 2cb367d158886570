"""jaxkd beside its peers. See `python -m benchmarks.run --help`."""
