"""SQL that users write: checked against allow-lists, then run read-only within limits."""
