"""The code under test: its fields, the plans that vary them, and how they reach it."""
