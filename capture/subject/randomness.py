"""Independent random streams from one seed."""

from random import Random


def stream(seed: int, *purpose: object) -> Random:
    """A generator that depends on nothing but its arguments. Fit for experiments, not for real keys."""
    return Random("/".join(map(str, (seed, *purpose))))
