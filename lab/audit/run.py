"""An audit from start to end."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from leaklab.capture import Span, Subject
from leaklab.capture.simulator.bench import WAIT_STATES
from leaklab.capture.subject.audit_config import Declassified, Exceptions, Waiver
from leaklab.capture.symbols import find_variable
from leaklab.settings.toml import validate
from leaklab.traces import InputError, Progress, check_output

from . import baseline as baselines
from .coverage import Coverage
from .declassify import resolve
from .findings import Excuse, counted, listed
from .flows import Flows
from .follow import follow_secrets
from .judge import Judge, Judged
from .result import AuditResult
from .search import Search, masks_of
from .variations import idle_fields, no_effect
from .waivers import Excuses

SECRETS = range(2, 65)
INPUTS = range(1, 100_001)

# Code this short gets all the runs that a pass would take, even where the first have found a leak.
_SHORT = 100_000  # cycles
_SMALLEST_KEPT = 4  # bytes: a smaller variable with a secret in it is taken for scratch


def run_audit(
    subject: Subject[Any],
    *,
    secrets: int = 8,
    inputs: int | None = None,
    phase: str = "all",
    branches_only: bool = False,
    fail_on_residue: bool = False,
    allow: Collection[str] = (),
    declassify: Sequence[str | Mapping[str, Any] | Declassified] = (),
    waive: Sequence[str | Mapping[str, Any] | Waiver] = (),
    accept: Sequence[str] = (),
    baseline: Path | str | None = None,
    write_baseline: Path | str | None = None,
    force: bool = False,
    spare_waivers: bool = False,
    seed: int = 0,
    progress: Progress | None = None,
) -> AuditResult:
    """Follow the subject's secrets and masks, on at least `inputs` inputs, to all that depends on them.

    Up to `secrets` runs on an input confirm a finding. `declassify`, `waive` and `accept` add to those of the
    firmware's config, and are written as there. What is in the file `baseline` does not fail, nor does what
    goes into `write_baseline`. With `spare_waivers`, one that matches nothing is listed, and no error. See
    docs/audit.md.
    """
    if secrets not in SECRETS or (inputs is not None and inputs not in INPUTS):
        raise InputError(
            f"an audit takes {SECRETS[0]} to {SECRETS[-1]} secrets and {INPUTS[0]} to {INPUTS[-1]:,} inputs"
        )
    span, _ = Span(phase), subject.secret_plan  # which refuses a subject without secrets
    wishes = validate(Exceptions, {"declassify": declassify, "waive": waive, "accept": accept}, "audit")
    wishes = subject.exceptions.joined(wishes)
    known = [] if baseline is None else baselines.read_baseline(Path(baseline))
    if write_baseline is not None:
        check_output(Path(write_baseline), force)
    excuses = Excuses(wishes.waive, allow, branches_only, fail_on_residue)
    judge, declassified = Judge(subject, excuses, wishes.accept), resolve(subject, wishes.declassify)

    follow = partial(follow_secrets, subject, span, seed=seed, secrets=secrets, declassified=declassified)
    search = Search(subject, partial(follow, every_call=True, progress=progress), inputs)
    judged = judge.judge(search, known)
    if not judged.fails or excuses.unused or write_baseline is not None or search.flows.cycles < _SHORT:
        search.deepen()
        judged = judge.judge(search, known)
    flows, places, notes = search.flows, judge.stacks.places, [*search.notes, *excuses.notes]
    excuses.check_fields(flows.fields)
    if not spare_waivers:
        excuses.check_use()
    if write_baseline is not None:
        baselines.write_baseline(judged.entries, Path(write_baseline), force)
        judged = judge.judge(search, judged.entries)
        notes.append(f"what was found is now the baseline {write_baseline}")
        if hidden := sum(each.kind == "untaken" for each in judged.entries):
            notes.append(
                f"it also accepts that the code behind {counted(hidden, 'branch', 'branches')} is not audited"
            )
    elif not judged.fails and (gone := baselines.known(known, judged.entries).count(False)):
        notes.append(f"{counted(gone, 'entry', 'entries')} of the baseline can go; write it again")
    if not judged.fails:
        notes += [f"accept {name} matches nothing" for name in wishes.accept if name not in judge.accepted]
    if unsure := dict.fromkeys(places.describe(each.address).brief for each in search.suspects):
        notes.append(
            f"at {listed(list(unsure))}, secrets and inputs meet; none of {flows.inputs} inputs let a secret "
            "decide there, and a rarer one might"
        )
    notes += [
        f"declassify {name} changes nothing: it never held a secret, or was inlined" for name in flows.unused
    ]

    coverage = Coverage.of(flows, places, judged.untaken, _secret_variables(subject, flows))
    return AuditResult(
        str(subject),
        subject.describe()["firmware_hash"],
        span.phase,
        secrets,
        flows.inputs,
        tuple(each for each in judged.findings if each.kind != "residue"),
        tuple(each for each in judged.findings if each.kind == "residue"),
        coverage,
        judge.sources,
        "" if judged.fails else "; and ".join(_doubts(subject, flows, judged)),
        tuple(dict.fromkeys([*places.notes, *notes])),
        unmodelled=flows.unmodelled,
        runs=flows.runs,
        declassified=tuple(
            f"{each} ({each.reason})" if each.reason else str(each) for each in wishes.declassify
        ),
        baseline=tuple(judged.entries),
        spare_waivers=tuple(excuses.unused),
    )


def _doubts(subject: Subject[Any], flows: Flows, judged: Judged) -> Iterator[str]:
    """Why finding nothing says nothing."""
    masks = masks_of(subject)
    secrets = [name for name in flows.fields if name not in masks]
    if (idle := [name for name in secrets if name in flows.unread]) == secrets:
        yield no_effect("secrets")
    elif idle:
        yield idle_fields(idle)
    if open_ := [each for each in judged.untaken if not each.excuse]:
        first = open_[0]
        more = f", as did {counted(len(open_) - 1, 'more branch', 'more branches')}" if open_[1:] else ""
        yield (
            f"{first}{more}; supply an input that goes there (--field NAME=HEX, or a config's [[vector]]), "
            f"or accept that it is not audited (--accept {first.place.function or first.place.source})"
        )
    if any(each.startswith(WAIT_STATES) for each in flows.unmodelled):
        addresses = (route for each in judged.findings if each.kind == "address" for route in each.routes)
        if route := next((each for each in addresses if each.excuse == Excuse("reported only")), None):
            yield (
                f"the address at {route.place.brief} depends on a secret, and with {WAIT_STATES} that can "
                "show in the time; if it always lies in RAM, waive it"
            )


def _secret_variables(subject: Subject[Any], flows: Flows) -> dict[str, range]:
    """Those that hold a secret before a run or after it."""
    image, left = subject.image, [each for each in flows.residue if each.space == "ram"]
    found = [
        each
        for each in image.definitions
        if each.space == "data"
        and each.size >= _SMALLEST_KEPT
        and any(
            part.address < each.address + each.size and each.address < part.address + part.size
            for part in left
        )
    ]
    fields = (subject.data_fields[name] for name in subject.named("secret"))
    found += [find_variable(image, field.symbol) for field in fields if field.symbol]
    return {
        each.name: range(each.address, each.address + each.size) for each in found if each.space != "eeprom"
    }
