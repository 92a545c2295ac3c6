"""What developing the gateway needs and running it does not. None of it is in the wheel."""
