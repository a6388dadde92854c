"""Bar-and-hinge mechanics of a folded sheet on a shaker."""
