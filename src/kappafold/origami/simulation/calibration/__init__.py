"""Fitting a simulated sheet and its camera to tracked runs."""
