"""How long the dashboard's queries take on a large store: `python -m benchmarks.reads`."""
