"""What every process shares: paths, errors and frames. Standard library only."""
