"""The paper's 51 descriptors of a 2D image."""
