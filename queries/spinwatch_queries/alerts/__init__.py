"""Alert rules: what they are, when they fire, and who is told."""
