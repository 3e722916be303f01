"""Files in and out: recognising and reading them, storing their spans, and export."""
