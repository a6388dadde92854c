"""What a structure can sense and compute: the paper's tasks on a campaign, and reservoir benchmarks on a run."""
