"""Block devices that a cloud has attached for one job."""
