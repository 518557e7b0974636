"""Templates for the digits of any exponentiation: learnt on the second device, and tried on one trace."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, cycle, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.traces import InputError, Progress, Window

from ...keys.enumeration import cheapest_first
from ..profiled.exponent import LEAST_TRAINING, TRAINING, ProfiledResult
from ..profiled.points import Points, choose_points
from ..profiled.templates import USUAL_POINTS, Templates, beats_chance, check_method
from .devices import Claim, Devices
from .digits import Digits, find_digits
from .survey import UNSEEN, Comparer

_EXAMPLES = 250  # of each value of a digit, by default: about as many as there are points of interest
_SURVEY_REPEATS = 8  # traces averaged, so that runs are seen to part even where only their data differ
_SURVEY_SAMPLES = 200_000  # of a pass, over all repeats; so many average the noise well enough
_LONG = 1 << 24  # samples; longer traces are taken one at a time, to bound the memory
_SURE = 10.0  # log odds; a digit with less between its two best values is checked against the outputs
_BADLY = 0.2  # errors at a place, above the usual: nearly half of what guessing a bit gives
_NO_RHYTHM = "the firmware reads its secret neither in digits of one width nor with a branch for each bit"

_Example = tuple[NDArray[Any], NDArray[np.int64], range]  # segments, their digits' values, and their places


@dataclass(frozen=True)
class GenericTemplateResult(ProfiledResult):
    claim: Claim
    unmodelled: tuple[str, ...] = ()  # what a simulator was told to let through

    def summary(self) -> str:
        if not self.training:
            return f"{self.name} could not be set up: {self.reason}."
        return (
            f"{self.claim.summary(self.name, f'1 {self.source} trace')} Trained on {self.training} traces "
            f"of a second device, the templates read {self.accuracy:.1%} of its digits."
        )

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | self.claim.to_json() | {"unmodelled": list(self.unmodelled)}


def template(
    devices: Devices,
    *,
    traces: int | None = None,
    method: str = "lda",
    points: str = "snr",
    count: int | None = None,
    shuffle: bool = False,
    progress: Progress | None = None,
) -> GenericTemplateResult:
    """Train on `traces` secrets of the attacker's own. `shuffle` mixes up their digits, for a control."""
    method, comparer = check_method(method), Comparer(devices)
    if traces is not None and traces < LEAST_TRAINING:
        raise InputError(f"training takes at least {LEAST_TRAINING} traces")
    digits = _survey(comparer)
    if isinstance(digits, str):
        return _not_set_up(digits, devices)
    classes = 1 << digits.width
    total = traces or min(max(_EXAMPLES * classes // len(digits.bits), LEAST_TRAINING), TRAINING)

    def example(number: int) -> _Example:
        secret = devices.own_secret(number)
        moments = digits.moments(trace := devices.second(secret, Window(), comparer.traces + number))
        places, which = digits.overlap(digits.place(moments, secret), len(moments))
        segments, values = digits.cut(trace, moments[which]), digits.values(secret)[places]
        return segments, np.random.default_rng(number).permutation(values) if shuffle else values, places

    def examples() -> Iterator[_Example]:
        spread = devices.map if comparer.cycles < _LONG else map
        for done, each in enumerate(spread(example, range(1, total + 1)), 1):
            yield each
            if progress:
                progress(done, total)

    supply, most = examples(), USUAL_POINTS[method] if count is None else count
    first = (each[:2] for each in islice(supply, total // 3))
    chosen = choose_points(first, classes, points, most, sparing=True)
    rest = [(segments[:, chosen.samples], values, places) for segments, values, places in supply]
    held = total // 6
    features, values = (np.concatenate([each[part] for each in rest[held:]]) for part in (0, 1))
    templates = Templates(features, values, classes, method)

    guessed = [templates.scores(each[0]).argmax(axis=1) for each in rest]
    tried, truth = np.concatenate(guessed[:held]), np.concatenate([each[1] for each in rest[:held]])
    errors = np.zeros(len(digits.bits))
    for (_, values, places), read in zip(rest, guessed, strict=True):
        errors[places] += (read != values) / len(rest)

    trace = devices.victim(Window(), 0)
    read = templates.scores(digits.cut(trace, digits.moments(trace))[:, chosen.samples])
    readings = [_scores(digits, first, read, errors) for first in digits.placements(len(read))]
    claim = Claim(reason="the templates do no better than chance, even on the attacker's own device")
    scores = readings[0]
    if beats_chance(tried, truth):
        claim, scores = _search(devices, digits, readings)
    accuracy = float(np.mean(tried == truth))
    return GenericTemplateResult(
        claim.secret, claim.reason, 1, devices.source, scores, chosen, total, accuracy, claim
    )


def _survey(comparer: Comparer) -> Digits | str:
    """Or why there are none."""
    comparer.calibrate(min(_SURVEY_REPEATS, -(-_SURVEY_SAMPLES // comparer.pass_samples)))
    if not (order := comparer.reading_order()):
        return UNSEEN
    return find_digits(comparer, order) or _NO_RHYTHM


def _not_set_up(reason: str, devices: Devices) -> GenericTemplateResult:
    nothing = Points(np.empty(0, np.int64), "snr", np.zeros(1))
    scores = np.zeros((1, 2))
    return GenericTemplateResult(
        None, reason, 0, devices.source, scores, nothing, 0, 0.0, Claim(reason=reason)
    )


def _scores(
    digits: Digits, first: int, read: NDArray[Any], errors: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Digits x values. Those that the loop left out are zeros, but for the nearest, which may be anything.

    The first and last passes often run other code, so a place that training read badly is left open.
    """
    places, which = digits.overlap(first, len(read))
    scores = np.zeros((len(digits.bits), read.shape[1]))
    scores[:, 1:] = -_SURE / 2
    scores[max(places.start - 1, 0) : places.stop + 1] = 0
    scores[places] = (read - read.max(axis=1, keepdims=True))[which]
    scores[errors > np.median(errors) + _BADLY] = 0
    return scores


def _search(
    devices: Devices, digits: Digits, readings: list[NDArray[np.float64]]
) -> tuple[Claim, NDArray[np.float64]]:
    """Try the likeliest secrets of all readings in turn. Also gives the reading that led to the claim."""
    turns = zip(*(_likeliest(digits, scores) for scores in readings), strict=False)
    for scores, secret in islice(zip(cycle(readings), chain.from_iterable(turns)), devices.tries):
        if devices.confirm(secret):
            ranked = np.sort(scores, axis=1)
            sure = ranked[:, -1] - ranked[:, -2] >= _SURE
            sure[[0, -1]] = False  # it is there that firmware ignores bits
            doubtful = (bit for place in np.flatnonzero(~sure) for bit in digits.bits[place])
            return devices.claim(secret, doubtful), scores
    return Claim(reason="no secret near the likeliest digits does what the victim's does"), readings[0]


def _likeliest(digits: Digits, scores: NDArray[np.float64]) -> Iterator[int]:
    secret, changes = 0, []
    for place, bits in enumerate(digits.bits):
        row = scores[place, : 1 << len(bits)]
        best, *others = np.argsort(-row, kind="stable").tolist()
        secret |= digits.secret(place, best)
        changes.append([(row[best] - row[each], digits.secret(place, best ^ each)) for each in others])
    return cheapest_first(secret, changes, int.__xor__)
