"""Minimising a quadratic energy on a voxel grid. It knows no physics: each equation brings its own operator."""
