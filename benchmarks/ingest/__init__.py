"""Ingest speed, memory and bytes stored, beside Phoenix. Run `python -m benchmarks.ingest`."""
