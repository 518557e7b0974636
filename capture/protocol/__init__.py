"""What the host says to a target over its UART."""
