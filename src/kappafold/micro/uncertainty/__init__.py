"""The whole error of a property that is computed from a scan. It knows no physics.

| Part | Module | The caller gives |
|---|---|---|
| pixels | `total.py` | the bracket |
| sampling | `blocks.py`, `sampling.py` | sums over blocks of a field whose mean moves as the property does |
| segmentation | `variants.py` | a function that computes the property of a sample, roughly |

`total.Uncertainty` holds the parts, and `wording.py` turns them into "5.8 ± 0.4" and advice.
"""
