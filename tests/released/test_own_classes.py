"""A user's own subject and trial, with only the methods that the release asked of them."""

from dataclasses import dataclass

import pytest

import leaklab
from leaklab.capture import Subject
from leaklab.traces import InputError


@dataclass
class OwnTrial:
    inner: object
    input: bytes
    output_bytes: int

    def prepare(self, bench):
        self.inner.prepare(bench)

    def start(self, bench):
        self.inner.start(bench)

    def finish(self, bench):
        return self.inner.finish(bench)


class Duck:
    def __init__(self):
        self.operation = leaklab.prepare(bits=128)

    @property
    def image(self):
        return self.operation.image

    def describe(self, secrets=False):
        return {"label": "mine"}

    def trial(self, plan, span, seed, index):
        inner = self.operation.trial_of(*self.operation.values(plan, seed, index), span)
        return OwnTrial(inner, inner.input, inner.output_bytes)


class Derived(Duck, Subject):
    pass


@pytest.mark.parametrize("kind", [Duck, Derived])
@pytest.mark.parametrize("part", [{"window": "0:500"}, {"function": "ll_mont_sqr", "calls": "1:2"}])
def test_it_is_recorded_as_ours_is(tmp_path, kind, part):
    own, settings = kind(), {"traces": 4, "plan": "exponent", "store_key": True, **part}
    with (
        leaklab.record(own, tmp_path / "own.h5", **settings) as traces,
        leaklab.record(own.operation, tmp_path / "ours.h5", **settings) as ours,
    ):
        assert traces.attributes["label"] == "mine" and (traces.samples[:] == ours.samples[:]).all()


def test_what_needs_fields_says_so():
    with pytest.raises(InputError, match="fields have roles"):
        leaklab.run_audit(Derived())
