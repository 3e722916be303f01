"""The OpenTelemetry protocol: decoding, and the HTTP and gRPC receivers."""
