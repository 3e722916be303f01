"""From the spans of a run to its summary: spend, findings and waste."""
