"""Where the secrets are in all that a subject gives its firmware.

No subject has to say how it packs, masks or encodes them. The bits that a field reaches are those that
change with it: in the record of a call, on the serial line, and in the image.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from leaklab.capture import SimulatorBench, Span, Subject
from leaklab.capture.simulator.tracing import Channel, Mark, Scout, makes_calls, unframed
from leaklab.capture.subject.randomness import stream
from leaklab.capture.subject.trial import Trial, is_randomised

BLINDING = "blinding"  # the name of all that a subject without mask fields draws for a run

# With these, each hex digit of a field takes every value, so nothing is left to chance.
_PATTERNS = range(0x11, 0x100, 0x11)

# Where fields are not plain bytes, a byte is secret if it differs in one of so many draws.
_DRAWS = 8


class Source(NamedTuple):
    name: str
    is_mask: bool
    trials: Sequence[Trial]  # which differ from the first run in this alone
    exact: bool  # between them, they change every bit that can change


@dataclass(frozen=True)
class Sources:
    names: tuple[str, ...]  # by label
    masks: int  # their labels
    marks: Mapping[Channel, Mark]
    secrets: Sequence[Any]  # values that were drawn on the way, which may have been slow


def find_sources(
    subject: Subject[Any], bench: SimulatorBench, span: Span, seed: int, public: Sequence[str], labels: int
) -> Sources:
    """Past `labels` fields, the rest share the last label."""
    base, drawn = subject.fixed(seed), []
    first = subject.trial_in(span, base, stream(seed, "sources"))
    if subject.has_data_fields:
        mask_fields = subject.named("mask") if is_randomised(first) else []
        names = *subject.named("secret"), *mask_fields, *public
        sources = [_named_source(subject, base, span, name) for name in names]
    else:
        rng, difference = stream(seed, "secrets"), subject.secret_plan.difference
        drawn = [subject.varied(base, difference, rng) for _ in range(_DRAWS)]
        trials = [subject.trial_in(span, each, stream(seed, "sources")) for each in drawn]
        sources = [Source(difference[0], False, trials, exact=False)]
        if is_randomised(first):
            trials = [subject.trial_in(span, base, rng) for _ in range(_DRAWS)]
            sources.append(Source(BLINDING, True, trials, exact=False))

    whole = Scout(bench)
    whole.run(first)
    if not (whole.pulses or makes_calls(subject.image)):
        whole.trigger_cycles()  # which says that there was no trigger, and what to do
    scouts = [[_scout(bench, trial, whole) for trial in source.trials] for source in sources]
    marks, masks = {}, 0
    for channel, data in whole.given.items():
        others = [each.given[channel] for group in scouts for each in group if channel in each.given]
        framed = isinstance(channel, int) and all(map(unframed, [data, *others]))
        mark = Mark(np.zeros(len(data), np.uint8), np.zeros(len(data), np.uint32), framed)
        for number, (source, group) in enumerate(zip(sources, scouts, strict=True)):
            label = 1 << min(number, labels - 1)
            changed = _changed(data, [each.given.get(channel) for each in group], framed)
            mark.bits[:] |= changed if source.exact else (changed != 0) * np.uint8(0xFF)
            mark.labels[changed != 0] |= label
            masks |= label if source.is_mask else 0
        if mark.bits.any():
            marks[channel] = mark
    return Sources(tuple(source.name for source in sources), masks, marks, drawn)


def _named_source(subject: Subject[Any], base: Any, span: Span, name: str) -> Source:
    field, rng = subject.data_fields[name], stream(0, "sources")
    number, every_bit = int.from_bytes(base[name], field.order), 2 ** field.numbers[-1].bit_length() - 1
    flips = (int.from_bytes(bytes([pattern]) * field.size) & every_bit for pattern in _PATTERNS)
    values = [(number ^ flip).to_bytes(field.size, field.order) for flip in dict.fromkeys(flips)]
    trials = [subject.trial_of({**base, name: value}, rng, span) for value in values]
    return Source(name, field.role != "secret", trials, exact=True)


def _scout(bench: SimulatorBench, trial: Trial, whole: Scout) -> Scout:
    """Firmware may refuse such a secret, or take another way to its trigger. What was sent still counts."""
    scout = Scout(bench, whole.pulses)
    scout.attempt(trial, whole.spent)
    if scout.place != whole.place:
        scout.given = {key: data for key, data in scout.given.items() if key not in ("ram", "registers")}
    return scout


def _changed(data: bytes, others: Sequence[bytes | None], framed: bool) -> Any:
    def plain(each: bytes) -> Any:
        return np.frombuffer((framed and unframed(each)) or each, np.uint8)

    changed = np.zeros(len(data), np.uint8)
    for other in others:
        if other is not None and len(other) == len(data):
            changed |= plain(data) ^ plain(other)
    return changed
