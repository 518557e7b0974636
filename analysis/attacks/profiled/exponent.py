"""Templates for the digits of an exponentiation: learnt on a second device, and tried on a single trace."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, cycle, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.traces import InputError, Progress, Window, reporting

from ...keys.enumeration import cheapest_first
from ...keys.target import PublicFacts
from ...segmentation.tracking import Passes
from ...signal.arrays import Floats
from ..exponentiation.recovery import Recovery
from ..second_device.devices import Checker, Claim, UnknownLoop
from ..second_device.digits import Digits, KnownPasses, find_digits
from ..second_device.survey import UNSEEN, comparer_of, survey
from .points import Points, choose_points
from .templates import USUAL_POINTS, Gaussians, beats_chance, check_method

TRAINING = 120  # traces, at most by default
LEAST_TRAINING = 12

_EXAMPLES = 500  # of each value of a digit, by default: more than there are points of interest
_SURVEY_REPEATS = 8  # traces averaged, so that runs are seen to part even where only their data differ
_SURVEY_SAMPLES = 50_000  # of a pass, over all repeats; so many average the noise well enough
_LONG = 1 << 24  # samples; longer traces are taken one at a time, to bound the memory
_QUICK_TRIES = 100_000  # with an RSA key, where a candidate takes one product
_SURE = 10.0  # log odds; a digit with less between its two best values is checked against the outputs
_BADLY = 0.2  # errors at a place, above the usual: nearly half of what guessing a bit gives

_NO_RHYTHM = "the firmware reads its secret neither in digits of one width nor with a branch for each bit"
_BY_CHANCE = "the templates do no better than chance, even on the attacker's own device"
_MISLABELLED = (
    "the second device may blind its exponent, so that training had the wrong digits; for your own firmware, "
    "list the masks that do so as `blinding` under [attack]"
)

_Example = tuple[NDArray[Any], NDArray[np.int64], NDArray[np.int64]]  # segments, their values, their places


@dataclass(frozen=True)
class ProfiledResult(Recovery):
    name = "The template attack"

    points: Points = field(repr=False)
    training: int  # traces of the attacker's own device
    accuracy: float  # the share of digits right, in traces of that device that were held back

    def summary(self) -> str:
        if not self.training:
            return f"{self.name} could not be set up: {self.reason}."
        return (
            f"{super().summary()} Trained on {self.training} traces of a second device, "
            f"the templates read {self.accuracy:.1%} of its digits."
        )

    def to_json(self) -> dict[str, Any]:
        return {**super().to_json(), "training_traces": self.training, "accuracy": round(self.accuracy, 4)}


class Profile:
    """What each value of a digit looks like."""

    def __init__(
        self,
        digits: Digits,
        known: Iterable[tuple[int, NDArray[Any]]],
        *,
        traces: int,
        method: str = "lda",
        points: str = "snr",
        count: int | None = None,
        shuffle: bool = False,
        progress: Progress | None = None,
    ) -> None:
        """A third of the traces choose the points, and some test the templates. `shuffle` mixes up labels."""
        self.digits, self.traces, self._shuffled = digits, traces, shuffle
        classes, rng = 1 << digits.width, np.random.default_rng(0)

        def examples() -> Iterator[_Example]:
            for guess, trace in reporting(islice(known, traces), progress, traces):
                segments, values, places = digits.examples(trace, guess)
                yield segments, rng.permutation(values) if shuffle else values, places

        supply, most = examples(), USUAL_POINTS[check_method(method)] if count is None else count
        first = (each[:2] for each in islice(supply, traces // 3))
        self.points = choose_points(first, classes, points, most, sparing=True)
        rest = [(segments[:, self.points.samples], values, places) for segments, values, places in supply]
        if len(rest) < traces - traces // 3:
            raise InputError(f"training was to take {traces} traces, and there are fewer")
        held = max(traces // 12, 2)
        features, values = (np.concatenate([each[part] for each in rest[held:]]) for part in (0, 1))
        self._templates = Gaussians.learn(features, values, classes, check_method(method))

        guessed = [self._templates.scores(each[0]).argmax(axis=1) for each in rest]
        tried, truth = np.concatenate(guessed[:held]), np.concatenate([each[1] for each in rest[:held]])
        self.accuracy, self.works = float(np.mean(tried == truth)), beats_chance(tried, truth)
        errors = np.zeros(len(digits.bits))
        for (_, values, places), read in zip(rest, guessed, strict=True):
            errors[places] += (read != values) / len(rest)
        # The first and last passes often run other code, so a place that training read badly is left open.
        self._open = errors > np.median(errors) + _BADLY
        self._open[0] |= not any(0 in places for _, _, places in rest)

    def readings(self, trace: NDArray[Any]) -> list[Floats]:
        """Digits x values, for each way of placing the trace's moments among the digits.

        Those that the loop left out are zeros, but for the nearest, which may be anything.
        """
        digits, found = self.digits, list[Floats]()
        read = self._templates.scores(digits.cut(trace, digits.moments(trace))[:, self.points.samples])
        for first in digits.placements(len(read)):
            places, which = digits.overlap(first, len(read))
            scores = np.zeros((len(digits.bits), read.shape[1]))
            scores[:, 1:] = -_SURE / 2
            scores[max(places.start - 1, 0) : places.stop + 1] = 0
            scores[places] = (read - read.max(axis=1, keepdims=True))[which]
            scores[self._open] = 0
            found.append(scores)
        return found

    def read(self, trace: NDArray[Any], devices: Checker, labelled: bool = True) -> ProfiledResult:
        """A blinded exponent is returned as it ran. `labelled` says that training had the right digits."""
        readings = self.readings(trace)
        claim, scores = (
            self._search(readings, devices) if self.works else (Claim(reason=_BY_CHANCE), readings[0])
        )
        leak = f"it gets {self.accuracy:.0%} of the digits right, where luck gets {1 / scores.shape[1]:.0%}"
        doubt = "the labels were shuffled" if self._shuffled else None if labelled else _MISLABELLED
        return ProfiledResult(
            claim.secret,
            claim.reason,
            1,
            devices.source,
            scores,
            self.points,
            self.traces,
            self.accuracy,
            proof=devices.proof,
            unread=claim.unread,
            leak=leak if self.works and claim.secret is None else None,
            doubt=None if self.works else doubt,
        )

    def _search(self, readings: list[Floats], devices: Checker) -> tuple[Claim, Floats]:
        """Try the likeliest guesses of all readings in turn. Also gives the reading that led to the claim."""
        turns = chain.from_iterable(zip(*(self._likeliest(each, devices) for each in readings), strict=False))
        tries = _QUICK_TRIES if devices.key else devices.tries
        for scores, (guess, may_be) in islice(zip(cycle(readings), turns), tries):
            if may_be and devices.confirm(guess):
                ranked = np.sort(scores, axis=1)
                sure = ranked[:, -1] - ranked[:, -2] >= _SURE
                sure[[0, -1]] = False  # it is there that firmware ignores bits
                doubtful = (bit for place in np.flatnonzero(~sure) for bit in self.digits.bits[place])
                return devices.claim(guess, doubtful), scores
        return Claim(reason="no secret near the likeliest digits does what the victim's does"), readings[0]

    def _likeliest(self, scores: Floats, devices: Checker) -> Iterator[tuple[int, bool]]:
        """Each guess d with whether 2^(ed) is 2, as far as an RSA key tells."""
        n, base = (key.n, pow(2, key.e, key.n)) if (key := devices.key) else (1, 0)
        guess, changes = 0, []
        for place, bits in enumerate(self.digits.bits):
            row, lowest = scores[place, : 1 << len(bits)], min(bits)
            best, *others = np.argsort(-row, kind="stable").tolist()
            guess += best << lowest
            unit = pow(base, 1 << lowest, n)
            steps = {each: (each - best << lowest, pow(unit, each - best, n)) for each in others}
            changes.append([(row[best] - row[each], step) for each, step in steps.items()])
        start = guess, pow(base, guess, n)
        found = cheapest_first(
            start, changes, lambda old, change: (old[0] + change[0], old[1] * change[1] % n)
        )
        return ((guess, power == 2 % n) for guess, power in found)


def _check(traces: int) -> int:
    if traces < LEAST_TRAINING:
        raise InputError(f"training takes at least {LEAST_TRAINING} traces")
    return traces


class DigitProfile(Profile):
    """For traces of your own, of a window method that is known."""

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
        """Learn from `traces` pairs of an exponent and its whole trace of the core phase."""
        if facts.window_bits is None:
            raise InputError(
                "these templates are for the digits of a window method; SPA reads the binary one"
            )
        first = next(known := iter(known), None)
        traces = _check(traces if first else 0)
        assert first
        self.facts, self.passes = facts, Passes(first[1], facts)
        how: dict[str, Any] = {"method": method, "points": points, "count": count, "shuffle": shuffle}
        digits = KnownPasses.of(self.passes, facts)
        super().__init__(digits, chain([first], known), traces=traces, progress=progress, **how)

    def attack(self, trace: NDArray[Any], source: str = "imported") -> ProfiledResult:
        """Read one trace. A blinded exponent is returned as it ran: it decrypts as well as d does."""
        key = self.facts.key
        return self.read(
            trace, Checker(bits=self.facts.exponent_bits, confirm=key.is_private, key=key, source=source)
        )


def train(
    devices: UnknownLoop, *, traces: int | None = None, method: str = "lda", **how: Any
) -> Profile | str:
    """On `traces` guesses of the attacker's own, or why that cannot be done. `how` is as for `Profile`."""
    check_method(method)
    _check(LEAST_TRAINING if traces is None else traces)
    comparer = comparer_of(devices)
    repeats = min(_SURVEY_REPEATS, -(-_SURVEY_SAMPLES // comparer.pass_samples))
    if not (found := survey(comparer, (repeats, 4 * repeats))):
        return UNSEEN
    if not (digits := find_digits(comparer, found, devices)):
        return _NO_RHYTHM
    traces = traces or min(max((_EXAMPLES << digits.width) // len(digits.bits), LEAST_TRAINING), TRAINING)

    def run(number: int) -> tuple[int, NDArray[Any]]:
        guess = devices.own_guess(number)
        return guess, devices.training(guess, number)

    spread = devices.map if comparer.pass_samples * devices.bits < _LONG else map
    return Profile(digits, spread(run, range(traces)), traces=traces, method=method, **how)


def template_on(devices: UnknownLoop, **how: Any) -> ProfiledResult:
    """Train, knowing nothing of the loop but what the second device shows, and read one trace."""
    if isinstance(profile := train(devices, **how), Profile):
        return profile.read(devices.victim(Window(), 0), devices, devices.runs_guesses)
    nothing = Points(np.empty(0, np.int64), "snr", np.zeros(1))
    return ProfiledResult(None, profile, 0, devices.source, np.zeros((1, 2)), nothing, 0, 0.0, doubt=profile)
