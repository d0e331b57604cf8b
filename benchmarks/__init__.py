"""Times inductop beside its peers: `python -m benchmarks --help`. Needs Linux."""
