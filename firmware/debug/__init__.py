"""What an image says of its source: symbols, lines and types."""
