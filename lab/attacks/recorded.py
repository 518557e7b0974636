"""A file that `capture` wrote, as a victim."""

from collections.abc import Iterator
from dataclasses import fields

import numpy as np

from leaklab.analysis import PublicFacts
from leaklab.firmware import Spec, build
from leaklab.traces import InputError, TraceSet

from .victim import Observation, obstacle, public_facts

_HOW = (
    "record them with `leaklab capture --plan input`, or make a PublicFacts for the call in leaklab.analysis"
)


def facts_of(traces: TraceSet) -> PublicFacts:
    """From the file's public attributes. A private key that it may hold is not read."""
    stored = traces.attributes
    if not {"switches", "public_key"} <= stored.keys():
        raise InputError(f"the traces do not name their firmware and public key; {_HOW}")
    spec = Spec(
        **{each.name: stored[each.name] for each in fields(Spec) if each.name in stored}, **stored["switches"]
    )
    if reason := obstacle(spec):
        raise InputError(reason)
    if [stored.get(name) for name in ("phase", "window", "iterations", "function")] != [
        "core",
        "0:",
        "all",
        None,
    ]:
        raise InputError(
            "this attack needs the whole of phase core; capture without --phase, --window or --iterations, "
            "and without --function"
        )
    n, e = (int(stored["public_key"][name], 16) for name in "ne")
    size = build(spec).kernels.operand_bytes
    return public_facts(spec, n, e, size, stored.get("bench", {}), stored.get("samples_per_cycle", 1.0))


def observations_of(traces: TraceSet) -> Iterator[Observation]:
    """The traces of the file's own key, one for each input."""
    plan = traces.attributes.get("plan")
    if plan == "repeat" or "input" not in traces.metadata:
        raise InputError(f"this attack needs traces whose inputs vary; {_HOW}")
    labels = np.ravel(traces.metadata.get("label", np.zeros(len(traces))))
    wanted = {"exponent": labels == 0, "key": labels == 0, "special": labels == 1}.get(str(plan), labels >= 0)
    rows = {
        int.from_bytes(bytes(traces.metadata["input"][row])): row for row in np.flatnonzero(wanted).tolist()
    }
    return ((value, traces.trace(row)[:]) for value, row in rows.items())
