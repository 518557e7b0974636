"""Reading the exponent digit by digit, from a given set of traces."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ...keys.target import PublicFacts
from ...signal.arrays import Floats
from ...statistics.correlation import Correlation

LEAST_EVIDENCE = 3.0  # so that noise lets one of a digit's guesses stand out once in a thousand times

_OPENINGS = 4  # a start such as 20 has the same values as 10, 40 and 80
_LEADING_ZEROS = 3  # digits that the window method may run before the first that counts


@dataclass(frozen=True)
class Guess:
    prefix: int  # the exponent's top digits
    state: list[int] = field(repr=False)  # for each input, after the squares that follow those digits
    evidence: float  # -log10 of the chance that noise alone correlates as well
    reached: int  # the bin at which its latest value shows
    first: int  # the bin at which `curve` begins
    curve: Floats = field(repr=False)  # for each bin, the largest |r| of its values


class Reader:
    def __init__(
        self, power: list[NDArray[np.float32]], inputs: list[int], per_operation: float, facts: PublicFacts
    ) -> None:
        self._power, self._per_operation, self._facts = power, per_operation, facts
        self._table = facts.table(inputs)
        self.rounds: list[list[Guess]] = []  # of the attempt that went furthest: each digit's guesses

    def read(self) -> int | None:
        if self._facts.window_bits is None:
            square = self._facts.multiply(self._table[1], self._table[1])[0]
            return self._read_on(self._next(1, square, 0, 4))
        return next(filter(None, map(self._read_on, self._openings())), None)

    def _openings(self) -> list[list[Guess]]:
        """The top two digits go together, since the table holds most of the values of the first alone."""
        facts, rounds = self._facts, []
        operations = facts.table_operations + (_LEADING_ZEROS + 2) * (facts.digit_bits + 1) + 2
        for top, state in enumerate(self._table[1:], 1):
            for _ in range(facts.digit_bits):
                state = facts.multiply(state, state)[0]
            rounds.append(self._next(top, state, 0, operations, candidates=len(self._table) - 1))
        return sorted(rounds, key=lambda guesses: -best(guesses).evidence)[:_OPENINGS]

    def _read_on(self, guesses: list[Guess]) -> int | None:
        facts, rounds = self._facts, [guesses]
        while True:
            self.rounds = max(self.rounds, rounds, key=len)
            leader = best(rounds[-1])
            # One weak digit may be bad luck. After a wrong one, all are weak.
            if len(rounds) > 1 and max(best(each).evidence for each in rounds[-2:]) < LEAST_EVIDENCE:
                return None
            if exponent := self._completed(leader.prefix):
                return exponent
            if len(rounds) >= facts.passes:
                return None
            first = max(0, leader.reached - round(self._per_operation))
            rounds.append(self._next(leader.prefix, leader.state, first, facts.digit_bits + 4))

    def _completed(self, prefix: int) -> int | None:
        """No square follows the last digit, so the public key is asked for it."""
        facts = self._facts
        step = pow(2, facts.e, facts.n)
        power = pow(step, prefix << facts.digit_bits, facts.n)
        for exponent in range(prefix << facts.digit_bits, prefix + 1 << facts.digit_bits):
            if power == 2 and facts.key.is_private(exponent):
                return exponent
            power = power * step % facts.n
        return None

    def _next(
        self, prefix: int, state: list[int], first: int, operations: int, candidates: int = 1
    ) -> list[Guess]:
        """Every guess at the digit after `prefix`, held against so many operations from bin `first` on."""
        first = min(first, len(self._power[0]) - 1)
        bins = slice(first, first + math.ceil(operations * self._per_operation))
        power = np.array([row[bins] for row in self._power])
        predictions = [self._values(state, digit) for digit in range(len(self._table))]
        weights = np.array([list(map(int.bit_count, value)) for values in predictions for value in values])
        r = np.abs(Correlation().update(power, weights.T).r())
        parts = np.split(r, np.cumsum([len(values) for values in predictions[:-1]]))
        guesses = []
        for digit, (values, part) in enumerate(zip(predictions, parts, strict=True)):
            evidence = _evidence(part, len(power)) - math.log10(candidates * len(predictions))
            reached = first + int(part[-1].argmax() if len(part) < 3 else np.median(part[-3:].argmax(axis=1)))
            longer = prefix << self._facts.digit_bits | digit
            guesses.append(Guess(longer, values[-1], max(evidence, 0), reached, first, part.max(axis=0)))
        return guesses

    def _values(self, state: list[int], digit: int) -> list[list[int]]:
        """The new numbers that a digit leads to: the product with its entry, and the squares after that."""
        facts, values = self._facts, []
        if digit:
            values.append(state := facts.multiply(state, self._table[digit])[0])
        for _ in range(facts.digit_bits):
            values.append(state := facts.multiply(state, state)[0])
        return values


def best(guesses: list[Guess]) -> Guess:
    return max(guesses, key=lambda guess: guess.evidence)


def _evidence(r: Floats, traces: int) -> float:
    """Fisher's combination of each value's best bin, from values x bins."""
    z = np.arctanh(np.minimum(r.max(axis=1), 0.999999)) * math.sqrt(traces - 3)
    surprise = float(np.maximum(-special.log_ndtr(-z) - math.log(2 * r.shape[1]), 1e-9).sum())
    terms = np.arange(len(r))
    log_chance = special.logsumexp(terms * math.log(surprise) - special.gammaln(terms + 1)) - surprise
    return -float(log_chance) / math.log(10)
