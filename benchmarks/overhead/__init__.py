"""What the instrumentation costs an agent, beside its peers. Run `python -m benchmarks.overhead`."""
