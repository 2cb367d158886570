"""Learning from few labels: a closed-form head on frozen features, and choosing what to label."""
