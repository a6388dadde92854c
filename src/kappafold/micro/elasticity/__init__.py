"""Linear elasticity: materials, a scheme for each bound, thermal expansion and the result."""
