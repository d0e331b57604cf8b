"""The shortlist's grid and its Python, the job's own benchmarks, and the cells that the tuning sheets share."""
