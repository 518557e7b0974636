"""What is public about a target, checking a key against it, and enumerating the likeliest keys."""
