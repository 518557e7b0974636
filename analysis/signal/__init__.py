"""Filtering, resampling, alignment, template matching and change points."""
