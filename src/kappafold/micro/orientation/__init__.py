"""How the phases lie: a direction for each voxel of a fibre, or a rotation for each grain."""
