"""Every published figure comes from a command here: see docs/model.md and docs/speed.md."""
