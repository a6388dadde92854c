"""A folded sheet on a shaker: patterns, loads, drives, time stepping and the camera."""
