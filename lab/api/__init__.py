"""The Python calls behind the commands. `leaklab` itself exports them."""
