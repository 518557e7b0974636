"""An audit from start to end."""

from collections import Counter, defaultdict
from collections.abc import Collection
from functools import partial
from typing import Any

from leaklab.api.benches import unmodelled_on
from leaklab.capture import Acquisition, SimulatorBench, Span, Subject, run_trial
from leaklab.capture.recording.annotations import path_of
from leaklab.traces import InputError, Progress

from .calls import CallTree
from .lockstep import Kind, Lockstep, Site
from .places import Place, Places
from .result import AuditResult, Finding
from .variations import blind_spot, secret_runs

SECRETS = range(2, 65)
INPUTS = range(1, 100_001)

# Without a number of inputs, short code gets more of them: about this many cycles in all.
_CYCLES, _FEWEST_INPUTS, _MOST_INPUTS = 30_000_000, 2, 128


def run_audit(
    subject: Subject[Any],
    *,
    secrets: int = 8,
    inputs: int | None = None,
    phase: str = "all",
    branches_only: bool = False,
    allow: Collection[str] = (),
    seed: int = 0,
    progress: Progress | None = None,
) -> AuditResult:
    """Run the subject on `secrets` secrets for each of `inputs` public inputs, and compare the runs.

    Addresses with `branches_only`, and the functions and `file:line`s in `allow`, do not make it a leak.
    """
    if secrets not in SECRETS or (inputs is not None and inputs not in INPUTS):
        raise InputError(
            f"an audit takes {SECRETS[0]} to {SECRETS[-1]} secrets and {INPUTS[0]} to {INPUTS[-1]:,} inputs"
        )
    span, plan, bench = Span(phase), subject.secret_plan, SimulatorBench()
    bench.program(subject.image)
    # One run goes on to its reply, so that firmware which refuses it or gets it wrong is not called clean.
    cycles = run_trial(bench, secret_runs(subject, span, seed, 0, 2)[0]).cycles or 1
    inputs = inputs or min(max(_CYCLES // (secrets * cycles), _FEWEST_INPUTS), _MOST_INPUTS)

    def tick(number: int, cycle: int) -> None:
        if progress:
            progress(number + min(cycle / cycles, 1), inputs)

    tree, counts = CallTree(subject.image), Counter[Site]()
    uncompared: set[int] = set()
    for number in range(inputs):
        trials = secret_runs(subject, span, seed, number, secrets)
        paths = [partial(path_of, bench, trial, Acquisition()) for trial in trials]
        lockstep = Lockstep(tree, paths, partial(tick, number))
        lockstep.compare()
        counts += lockstep.counts
        uncompared |= lockstep.uncompared
    tick(inputs, 0)

    places = Places(subject.image)
    places.note_uncompared(uncompared)
    findings = tuple(
        Finding(
            kind,
            place,
            chains.total(),
            tuple(chain for chain, _ in chains.most_common()),
            (branches_only and kind == "address") or any(map(place.is_named, allow)),
        )
        for (kind, place), chains in _by_place(counts, tree, places).items()
    )
    reason = ""
    if all(finding.allowed for finding in findings):
        reason = blind_spot(subject, plan, span, seed)
    firmware_hash = subject.describe()["firmware_hash"]
    return AuditResult(
        str(subject),
        firmware_hash,
        span.phase,
        secrets,
        inputs,
        findings,
        reason,
        tuple(dict.fromkeys([*subject.caveats, *places.notes])),
        unmodelled=unmodelled_on(bench),
    )


def _by_place(
    counts: Counter[Site], tree: CallTree, places: Places
) -> dict[tuple[Kind, Place], Counter[str]]:
    """Branches first, each kind in the order of the code."""
    found: dict[tuple[Kind, Place], Counter[str]] = defaultdict(Counter)
    for site in sorted(counts, key=lambda site: (site.kind != "branch", site.address, site.frame)):
        callers = tree.callers(site.frame)
        found[site.kind, places.describe(site.address, callers)][places.chain(callers)] += counts[site]
    return found
