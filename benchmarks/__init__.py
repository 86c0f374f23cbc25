"""Speed and memory, measured beside dstack in the same run."""
