"""Stokes flow through the pores of an image, and its permeability."""
