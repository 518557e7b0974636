"""MESD with no model of the loop. A bit is right if changing it makes the second device part sooner."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from leaklab.traces import Progress, Window

from ...keys.enumeration import cheapest_first
from ..mesd.divergence import Samples
from ..mesd.result import MesdResult, Round
from .devices import Claim, Devices
from .survey import LEAST_LEAD, UNSEEN, WIDEST_DIGIT, Comparer

_REPEATS = (1, 4, 16)  # traces averaged for a guess, in one attempt after the other
_BACK = 3  # bits to reopen when stuck: where time depends on data, a wrong digit can keep in step by luck
_LAST_BITS = 8  # at the end too little follows a bit in the trace, so so many may be left to `confirm`
_WINDOW = 60  # least leads: two digits of the widest, so that one recording of the victim serves several bits


@dataclass(frozen=True)
class GenericMesdResult(MesdResult):
    claim: Claim
    unmodelled: tuple[str, ...] = ()  # what a simulator was told to let through

    def summary(self) -> str:
        return self.claim.summary("MESD", f"{self.traces:,} {self.source} traces")

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | self.claim.to_json() | {"unmodelled": list(self.unmodelled)}


@dataclass
class _Climb:
    """Improves one guess, in the order in which the firmware reads its bits."""

    comparer: Comparer
    order: list[int]
    guess: int
    start: int = 0  # of the window; the guess is in step with the victim there
    rounds: list[Round] = field(default_factory=list)
    proved: set[int] = field(default_factory=set)
    _victim: Samples | None = None
    _differences: dict[int, Samples] = field(default_factory=dict)  # from the victim in the window, by guess

    def run(self, progress: Progress) -> int:
        """Returns how many bits it got through."""
        for rank, bit in enumerate(self.order):
            while not self._decide(bit):
                if self._slide():
                    continue
                if not self.comparer.devices.matters(self.guess, bit):
                    break
                if not any(self._improve(self.order[first:]) for first in (rank, max(rank - _BACK, 0))):
                    return rank
            progress(rank + 1, len(self.order))
        return len(self.order)

    @property
    def _length(self) -> int:
        return _WINDOW * self.comparer.lead

    def _decide(self, bit: int) -> bool:
        guesses = [self.guess & ~(1 << bit), self.guess | 1 << bit]
        together = self._together(guesses)
        if (lead := abs(together[1] - together[0])) < self.comparer.lead:
            return False
        self.guess = guesses[int(np.argmax(together))]
        self.proved.add(bit)
        blocks = self._length // self.comparer.block
        rows = np.full((2, blocks), np.nan, np.float32)
        for row, guess in zip(rows, guesses, strict=True):
            row[: len(self._differences[guess])] = self._differences[guess][:blocks]
        divergences = tuple(self.start + each for each in together)
        lead_in_passes = LEAST_LEAD * lead / self.comparer.lead
        self.rounds.append(Round(self.start, self.start + self._length, divergences, lead_in_passes, rows))
        if min(together) > self._length // 2:
            self._move(min(together) - self.comparer.lead)
        return True

    def _slide(self) -> bool:
        """Move on, if the guess keeps in step too near to the window's end for another to beat it."""
        (together,) = self._together([self.guess])
        if together <= self._length * 3 // 4:
            return False
        self._move(together - self._length // 4)
        return True

    def _improve(self, bits: Sequence[int]) -> bool:
        """Change several of the next bits at once: a digit, or leading zeros that the firmware skips."""
        (to_beat,) = self._together([self.guess])
        for guesses in self._changes(bits):
            together = self._together(guesses)
            if max(together) >= to_beat + self.comparer.lead:
                self.guess = guesses[int(np.argmax(together))]
                return True
        return False

    def _changes(self, bits: Sequence[int]) -> Iterator[list[int]]:
        guesses = [self.guess]
        for bit in bits[:WIDEST_DIGIT]:
            yield (fresh := [each ^ 1 << bit for each in guesses])
            guesses += fresh
        if not self.proved:
            cleared = self.guess
            for bit in bits:
                yield [cleared | 1 << bit]
                cleared &= ~(1 << bit)

    def _move(self, samples: int) -> None:
        self.start, self._victim, self._differences = self.start + samples, None, {}

    def _together(self, guesses: list[int]) -> list[int]:
        """For how many of the window's samples each keeps in step with the victim."""
        comparer, window = self.comparer, Window(self.start, self.start + self._length)
        if self._victim is None:
            (self._victim,) = comparer.record([None], window)
        fresh = [each for each in guesses if each not in self._differences]
        for guess, trace in zip(fresh, comparer.record(fresh, window), strict=True):
            self._differences[guess] = comparer.difference(self._victim, trace)
        return [comparer.divergence(self._differences[each]) for each in guesses]


def mesd(devices: Devices, progress: Progress | None = None) -> GenericMesdResult:
    """Recover the victim's secret by comparing its traces with those of guesses."""
    comparer, report = Comparer(devices), progress or (lambda done, total: None)
    claim, rounds = Claim(reason=UNSEEN), list[Round]()
    for repeats in _REPEATS:
        comparer.calibrate(repeats)
        if order := comparer.reading_order():
            climb = _Climb(comparer, order, comparer.own)
            claim, rounds = _finish(climb, climb.run(report)), climb.rounds
            if claim.secret is not None:
                break
    report(1, 1)
    return GenericMesdResult(
        claim.secret,
        claim.reason,
        tuple(rounds),
        1,
        LEAST_LEAD,
        comparer.repeats,
        comparer.traces,
        devices.source,
        claim,
    )


def _finish(climb: _Climb, done: int) -> Claim:
    devices, left = climb.comparer.devices, climb.order[done:]
    if len(left) > _LAST_BITS:
        if not climb.proved:
            return Claim(reason="no first guess keeps in step with the victim, as when a value is blinded")
        return Claim(reason=f"no guess stood out after {done} of the {devices.bits} bits")
    flips = ([(1.0, 1 << bit)] for bit in left)
    candidates = islice(cheapest_first(climb.guess, flips, int.__xor__), devices.tries)
    if (secret := next(filter(devices.confirm, candidates), None)) is None:
        return Claim(reason="the best guesses make a secret that does not do what the victim's does")
    return devices.claim(secret, set(climb.order) - climb.proved)
