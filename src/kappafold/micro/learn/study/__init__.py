"""The whole paper in one run."""
