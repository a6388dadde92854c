"""The paper's perception tasks, run on any campaign whose labels allow them."""
