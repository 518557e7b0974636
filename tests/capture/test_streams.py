import numpy as np
import pytest

from leaklab.capture.subject.randomness import stream
from leaklab.capture.subject.streams import random_numbers, random_words

INDICES = np.array([*range(60, 135), 10**7, 3, 3])  # across a change in digits, and in no order
RANGES = [
    range(256**16),
    range(1, 1000),
    range(4),
    range(1, 2),
    range(256**3000),
    range(1, 2**32 + 1),
    range(256),
]


# The long seeds take two blocks of SHA-512, and more words than the generator's state.
@pytest.mark.parametrize("seed", [0, -5, 10**102, 10**2600], ids=["zero", "negative", "long", "longer"])
def test_many_streams_give_what_each_gives_in_python(seed):
    drawn = random_numbers(seed, "trial", INDICES, RANGES)
    for row, index in enumerate(INDICES):
        rng = stream(seed, "trial", index)
        expected = [rng.randrange(each.start, each.stop) for each in RANGES]
        assert [int.from_bytes(numbers[row].tobytes(), "little") for numbers in drawn] == expected
    for bits in (1, 33, 64):
        expected = [stream(seed, "noise", index).getrandbits(bits) for index in INDICES]
        assert random_words(seed, "noise", INDICES, bits).tolist() == expected
