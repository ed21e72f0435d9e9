"""Every grid and plot."""
