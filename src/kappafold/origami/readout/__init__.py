"""Readouts: from how the markers move to what the sheet carries and how it is driven."""
