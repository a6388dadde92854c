"""Labelled images in one HDF5 file: make, resume, open."""
