"""More commands in a running attempt, and streams to its ports."""
