"""Readouts: from a run's `Signals` to what the structure carries and how it is driven."""
