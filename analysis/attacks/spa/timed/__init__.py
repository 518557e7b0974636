"""A loop read by the times of its two routines: examples of each, the operations that match, their loop."""
