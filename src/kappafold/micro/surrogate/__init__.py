"""Prediction with the shipped models. It needs no torch."""
