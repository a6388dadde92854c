"""Operators on fields of several components, which are B-splines on the grid and are held as waves.

An equation writes its arithmetic once, as plain functions of one cell or one wave (see `space.py`). `cpu.py` compiles
them to vector loops, and `gpu.py` calls them on whole tensors.
"""
