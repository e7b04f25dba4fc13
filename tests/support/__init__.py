"""What tests and benchmarks share: small models, replayed sensors, and a handle on a real run."""
