"""Reading a window method's exponent from a single trace, with templates for its digits."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.traces import InputError, Progress

from ...keys.exponent import confirmed_exponent, with_open_top
from ...keys.target import PublicFacts
from ...segmentation.tracking import Passes
from ..exponentiation.recovery import Recovery
from .points import Examples, Points, choose_points
from .templates import USUAL_POINTS, Templates, beats_chance, check_method

TRAINING = 120  # traces
LEAST_TRAINING = 12

_TRIES = 100_000


@dataclass(frozen=True)
class ProfiledResult(Recovery):
    name = "The template attack"

    points: Points = field(repr=False)
    training: int  # traces of the attacker's own device
    accuracy: float  # the share of digits right, in traces of that device that were held back

    def summary(self) -> str:
        return (
            f"{super().summary()} Trained on {self.training} traces of a second device, "
            f"the templates read {self.accuracy:.1%} of its digits."
        )

    def to_json(self) -> dict[str, Any]:
        return {**super().to_json(), "training_traces": self.training, "accuracy": round(self.accuracy, 4)}


def profiling_obstacle(facts: PublicFacts) -> str | None:
    if facts.window_bits is None:
        return "the templates are for the digits of a window method; SPA reads the binary method without any"
    return None


class DigitProfile:
    """What each digit looks like in a pass of the loop."""

    def __init__(
        self,
        known: Iterable[tuple[int, NDArray[Any]]],
        facts: PublicFacts,
        *,
        traces: int = TRAINING,
        method: str = "lda",
        points: str = "snr",
        count: int | None = None,
        shuffle: bool = False,
        progress: Progress | None = None,
    ) -> None:
        """Learn from `traces` pairs of an exponent and its whole trace of the core phase.

        A third of them choose the points, and a twelfth test the templates. `shuffle` makes the control.
        """
        if reason := profiling_obstacle(facts):
            raise InputError(reason)
        method = check_method(method)
        count = USUAL_POINTS[method] if count is None else count
        supply = islice(known, max(traces, 0))
        first = next(supply, None)
        if traces < LEAST_TRAINING or first is None:
            raise InputError(f"training takes at least {LEAST_TRAINING} traces")
        self.facts, self.passes, self.traces = facts, Passes(first[1], facts), traces
        classes, rng = 2**facts.digit_bits, np.random.default_rng(0)

        def examples() -> Iterator[Examples]:
            for done, (exponent, trace) in enumerate(chain([first], supply), 1):
                digits = np.array(facts.digits_of(exponent))
                top = np.flatnonzero(digits)[0]  # until then the loop only squares a one
                labels = digits[top + 1 :]
                yield self.passes.cut(trace)[top:], rng.permutation(labels) if shuffle else labels
                if progress:
                    progress(done, traces)

        batches = examples()
        self.points = choose_points(islice(batches, traces // 3), classes, points, count, sparing=True)
        rest = [(segments[:, self.points.samples], labels) for segments, labels in batches]
        if len(rest) < traces - traces // 3:
            raise InputError(f"training was to take {traces} traces, and there are fewer")
        (tests, truth), (features, labels) = _joined(rest[: traces // 12]), _joined(rest[traces // 12 :])
        self._templates = Templates(features, labels, classes, method)
        guessed = self._templates.scores(tests).argmax(axis=1)
        self.accuracy, self.works = float(np.mean(guessed == truth)), beats_chance(guessed, truth)

    def attack(self, trace: NDArray[Any], source: str = "imported") -> ProfiledResult:
        """Read one trace. A blinded exponent is returned as it ran: it decrypts as well as d does."""
        scores = with_open_top(self._templates.scores(self.passes.cut(trace)[:, self.points.samples]))
        exponent = confirmed_exponent(scores, self.facts, _TRIES) if self.works else None
        reason = "the templates do no better than chance, even on the attacker's own device"
        if self.works:
            reason = "no exponent near the likeliest digits fits the public key"
        return ProfiledResult(
            exponent, "" if exponent else reason, 1, source, scores, self.points, self.traces, self.accuracy
        )


def _joined(batches: list[Examples]) -> Examples:
    segments, labels = zip(*batches, strict=True)
    return np.concatenate(segments), np.concatenate(labels)
