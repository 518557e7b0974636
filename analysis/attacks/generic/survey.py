"""Where traces part, and so when the firmware reads each bit of its secret."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.traces import Window

from ...signal.changes import change_point
from ..mesd.divergence import Samples, align, average, squared_difference
from .devices import Devices

WIDEST_DIGIT = 6  # bits; a wider window needs a larger table than a small chip has room for

# Lengths are in passes: the time of the whole run, for each bit of the secret.
LEAST_LEAD = 0.2  # a right bit keeps two runs in step for one more operation, and a pass has at most a few
_BLOCKS = 40  # in a pass; differences are averaged over blocks
_SHORTEST_BLOCK = 4  # samples
_SEARCHED = 32  # at once, for a divergence that may be anywhere

_LEVEL = 2.5  # standard deviations of a block's noise: noise then moves a divergence by a block or two
_CAP = 4  # times that margin: the code that copies the secret differs for every guess, but soon ends
_QUANTISATION = 1 / 12  # the least variance of an ADC code


@dataclass
class Comparer:
    """Records averaged traces and compares them. None stands for the victim's secret."""

    devices: Devices
    own: int = field(init=False)  # the attacker's first secret
    cycles: int = field(init=False)  # of a run
    repeats: int = 1
    traces: int = 0
    noise: float = 1.0  # the mean squared difference of two recordings of one run
    margin: float = 0.0  # above that, as a share of it, from which they count as different

    def __post_init__(self) -> None:
        self.own = self.devices.own_secret(0)
        self.cycles = self.devices.cycles(self.own)

    @property
    def pass_samples(self) -> int:
        return max(self.cycles // self.devices.bits, 1)

    @property
    def block(self) -> int:
        return max(self.pass_samples // _BLOCKS, _SHORTEST_BLOCK)

    @property
    def lead(self) -> int:
        return round(LEAST_LEAD * _BLOCKS) * self.block

    def calibrate(self, repeats: int) -> None:
        self.repeats = repeats
        first, second = self.record([self.own, self.own], Window(0, 8 * _BLOCKS * self.block))
        blocks = self._blocks(squared_difference(first, self.aligned(second, first)))
        self.noise = max(float(blocks.mean()), 2 * _QUANTISATION / repeats)
        self.margin = _LEVEL * max(float(blocks.std()) / self.noise, math.sqrt(2 / self.block))

    def record(self, secrets: Sequence[int | None], window: Window) -> list[Samples]:
        devices, repeats = self.devices, self.repeats

        def one(job: tuple[int, int | None]) -> Samples:
            first, secret = job
            takes = [
                devices.victim(window, number) if secret is None else devices.second(secret, window, number)
                for number in range(first, first + repeats)
            ]
            return average([self.aligned(take, takes[0]) for take in takes])

        jobs = list(zip(count(self.traces, repeats), secrets))
        self.traces += repeats * len(jobs)
        return list(devices.map(one, jobs))

    def aligned(self, trace: NDArray[Any], reference: NDArray[Any]) -> Samples:
        return align(trace, reference, self.devices.jitter, self.lead)

    def difference(self, reference: Samples, trace: Samples) -> Samples:
        """For each block, in units of the noise."""
        return self._blocks(squared_difference(reference, self.aligned(trace, reference))) / self.noise

    def divergence(self, difference: Samples) -> int:
        """For how many samples the two were in step."""
        capped = np.minimum(difference, 1 + _CAP * self.margin)
        return self.block * change_point(capped - 1 - self.margin)

    def onsets(self, bits: Sequence[int], start: int = 0, wanted: int | None = None) -> list[int | None]:
        """The sample from which each bit makes the second device's run differ, if it is `start` or later.

        The search ends once it has as many as are `wanted`.
        """
        found: dict[int, int] = {}
        length = _SEARCHED * _BLOCKS * self.block
        while len(found) < (wanted or len(bits)) and start < self.cycles:
            window = Window(start, start + length)
            (base,) = self.record([self.own], window)
            for bit in [each for each in bits if each not in found]:
                (other,) = self.record([self.own ^ 1 << bit], window)
                together = self.divergence(difference := self.difference(base, other))
                if together + self.lead < len(difference) * self.block:
                    found[bit] = start + together
            start += length - 2 * self.lead
        return [found.get(bit) for bit in bits]

    def reading_order(self) -> list[int] | None:
        """The bits as the firmware comes to them: from either end of the secret, and of each byte."""
        size = self.devices.bits // 8
        inset = int(size > 3)  # the outermost bits are often ignored, or taken to be set
        probes = [(byte, bit) for byte in (size - 1 - inset, inset) for bit in (6, 1)]
        onsets = self.onsets([8 * byte + bit for byte, bit in probes], wanted=2)
        seen = [(onset, probe) for onset, probe in zip(onsets, probes, strict=True) if onset is not None]
        if not seen:
            return None
        _, (byte, bit) = min(seen)
        bytes_, bits = range(size), range(8)
        return [
            8 * each + place
            for each in (bytes_ if byte == inset else bytes_[::-1])
            for place in (bits if bit == 1 else bits[::-1])
        ]

    def _blocks(self, values: Samples) -> Samples:
        whole = len(values) // self.block * self.block
        return np.asarray(values[:whole].reshape(-1, self.block).mean(axis=1))


UNSEEN = (
    "even on the second device, two runs that differ in one bit of the secret cannot be told from two that "
    "do not, as when the firmware is blinded or the bench is very noisy"
)
