"""Training the surrogate."""
