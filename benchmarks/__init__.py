"""Every published figure comes from a command here: see docs/benchmarks.md."""
