"""Record an LLM agent as OpenTelemetry spans."""
