"""Bayesian data mining: finding what the descriptors miss."""
