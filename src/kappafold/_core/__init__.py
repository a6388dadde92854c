"""Plumbing that both instruments share."""
