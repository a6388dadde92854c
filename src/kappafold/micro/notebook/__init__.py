"""Results as a notebook shows them: summaries, plots and tables. `_core/display.py` finds them by name."""
