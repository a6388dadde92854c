"""Approximate inverses, with which the number of steps does not grow with the image."""
