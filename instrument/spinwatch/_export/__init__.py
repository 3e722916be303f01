"""Takes finished spans out of the process, on a thread of its own."""
