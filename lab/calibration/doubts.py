"""Whether a recording is of this program, and of these inputs. Each answer is a reason for doubt, or None."""

from collections.abc import Sequence

import numpy as np

from leaklab.api.stored import has_settings
from leaklab.capture import run_trial
from leaklab.capture.simulator import CLASSES, FEATURES
from leaklab.firmware.sourcemap import SourceMap
from leaklab.traces import Window

from .overlay import LATENCY, Overlay, with_shared_slips
from .runs import recorded_outputs
from .scores import FEWEST_CYCLES
from .series import Series, correlation, detail, detrended, mean_trace

# `benchmarks/silicon.py --pairs` shows how far right and wrong pairs lie from these.
LEAST_AGREEMENT = 0.5
MOST_ASTRAY = 0.1  # the share of the stretches, or of the traces
_STRETCH = 48  # cycles
_FAINT = 0.5  # of the usual slope: a stretch, or the data, that shows less than this is not there
_SURE = 2  # standard errors
_BEYOND_CHANCE = 5  # the same, for the best of many lags or the worst of many traces
_TRACE_OF_DATA = 0.05  # of what a model promises
_LOST_CYCLES = 2 * _STRETCH  # on end
_SLIPPED_CYCLES, _CYCLES_A_SLIP = 8, 200  # a wrong entry in the cycle table costs a cycle now and then
# A fetch queue costs more. Its slips must leave less than this share of what a program's reverse leaves.
_CYCLES_A_PIPELINE_SLIP, _LEFT_OF_BACKWARDS = 14, 0.65
_OUTPUTS_CHECKED = 4
_OUTPUT_CYCLES = 1 << 26  # no more are checked once they have taken this long


def agreement(overlay: Overlay, power: Series) -> tuple[float, Series]:
    """The correlation of the mean pulses with the mean power, and for each cycle whether it goes astray."""
    pulses = overlay.pulses()
    both = np.isfinite(pulses) & np.isfinite(power)
    both &= both.sum(axis=0) >= len(both) / 2
    cycles = np.flatnonzero(both.any(axis=0))
    seen, expected = (detail(mean_trace(np.where(both, each, np.nan)))[cycles] for each in (pulses, power))
    r, astray = correlation(seen, expected), np.full(power.shape[1], np.nan)
    for part in np.array_split(np.arange(len(cycles)), max(1, len(cycles) // _STRETCH)):
        energy = max(float(expected[part] @ expected[part]), 1e-9)
        slope, error = seen[part] @ expected[part] / energy, (max(0, 1 - r * r) / energy) ** 0.5
        astray[cycles[part]] = slope < min(_FAINT * r, r - _SURE * error)
    return r, astray


def strays(overlay: Overlay, power: Series) -> list[int]:
    """The rows that follow their runs far less than the others do, as a dead or garbled trace does."""
    pulses = overlay.pulses()
    both = np.isfinite(pulses) & np.isfinite(power)
    seen, expected = (detail(np.where(both, each, np.nan)) for each in (pulses, power))
    counts = np.maximum(both.sum(axis=1), 1)
    usual = np.median(own := (seen * expected).sum(axis=1) / counts)
    is_stray = (own < _FAINT * usual) & (usual - own > _BEYOND_CHANCE / counts**0.5)
    return np.array(overlay.rows)[is_stray].tolist()


def astray_note(overlay: Overlay, power: Series) -> str | None:
    astray = agreement(overlay, power)[1]
    if not np.nansum(astray):
        return None
    return (
        f"the recording does not follow the simulation in {np.nansum(astray):,.0f} of "
        f"{np.isfinite(astray).sum():,} cycles, first "
        f"{place_of(overlay, overlay.cycles.start + int(np.argmax(astray == 1)))}"
    )


def program_doubt(overlay: Overlay, power: Series) -> str | None:
    traces, subject, slips = overlay.traces, overlay.runs.subject, overlay.alignment.usual_slips
    stored = traces.attributes["firmware_hash"] if has_settings(traces) else None
    if stored not in (None, now := subject.describe()["firmware_hash"]):
        return f"the traces were captured from the image {stored:.12}, and this is {now:.12}"
    r, astray = agreement(overlay, power)
    if (count := int(np.isfinite(astray).sum())) < FEWEST_CYCLES:
        return None if stored else f"they share only {count} cycles, and telling takes {FEWEST_CYCLES}"
    if r < LEAST_AGREEMENT:
        return f"at no lag does the recording follow the simulation: its cycles correlate by {r:.2f} at best"
    distinct = distinct_cycles(overlay)
    if not stored and r < np.tanh(_BEYOND_CHANCE / distinct**0.5) and not data_shows(overlay, power):
        return f"a loop of {distinct} cycles could correlate by {r:.2f} with any other, and no data shows"
    lost = np.convolve(astray == 1, np.ones(_LOST_CYCLES), "valid").max() == _LOST_CYCLES
    if lost or np.nanmean(astray) > MOST_ASTRAY:
        return astray_note(overlay, power)
    # With both a start of its own choice and slips, a run could pass for another of the same loop.
    allowed = max(_SLIPPED_CYCLES, count / _CYCLES_A_SLIP) if abs(overlay.lag) <= LATENCY else 0
    slipped = sum(abs(slip.by) for slip in slips)
    if (
        overlay.slips_often
        and slipped > allowed
        and 1 - r < _LEFT_OF_BACKWARDS * (1 - _backwards(overlay, power))
    ):
        allowed = max(_SLIPPED_CYCLES, count / _CYCLES_A_PIPELINE_SLIP)
    if slipped > allowed:
        return (
            f"the recording follows the simulation only with {len(slips):,} slips in {count:,} cycles, "
            f"first {place_of(overlay, slips[0].cycle)}"
        )
    return None


def _backwards(overlay: Overlay, power: Series) -> float:
    """The agreement that slips alone can make: that with the same runs in reverse."""
    length = min(map(len, overlay.features))
    reverse = np.full(power.shape, np.nan)
    reverse[:, :length] = power[:, :length][:, ::-1]
    return agreement(with_shared_slips(overlay, reverse), reverse)[0]


def data_slope(overlay: Overlay, power: Series) -> tuple[float, float]:
    """How strongly the simulated data shows, as a share of what the mean trace promises; and its error."""
    pulses = overlay.pulses()
    both = np.isfinite(pulses) & np.isfinite(power)
    masked = (np.where(both, each, np.nan) for each in (pulses, power))
    seen, expected = (detrended(each - mean_trace(each)) for each in masked)
    if (energy := float(np.sum(expected**2))) < 1e-9:
        return 1.0, np.inf
    slope = float(np.sum(seen * expected)) / energy
    # Data repeats from cycle to cycle, so the traces are what counts as independent.
    by_trace = np.sum((seen - slope * expected) * expected, axis=1)
    alike = np.sum((seen - slope * expected) ** 2) / max(both.sum(), 1) * energy
    return slope, float(max(by_trace @ by_trace, alike) ** 0.5 / energy)


def data_shows(overlay: Overlay, power: Series) -> bool:
    slope, error = data_slope(overlay, power)
    return slope > max(_TRACE_OF_DATA, _BEYOND_CHANCE * error)


def distinct_cycles(overlay: Overlay) -> int:
    """Those of the first run that were recorded. A loop's other passes are no new evidence of its code."""
    runs, cycles, features = overlay.runs, overlay.cycles, overlay.features[0]
    path = runs.instructions(runs.trial(overlay.rows[0]), Window(cycles.start, cycles.stop))
    kinds = features[:, np.isin(FEATURES, list(CLASSES))].argmax(axis=1)
    recorded = np.isfinite(overlay.of_rows(slice(1)).pulses()[0, : len(kinds)])
    return max(1, len(np.unique((path[: len(kinds)].astype(np.int64) * len(CLASSES) + kinds)[recorded])))


def inputs_doubt(overlay: Overlay, power: Series, least_slope: float = _FAINT) -> str | None:
    slope, error = data_slope(overlay, power)
    if slope + _SURE * error < least_slope:
        return f"the simulated data shows in the recording at only {max(slope, 0):.0%} of its strength"
    return None


def outputs_doubt(overlay: Overlay) -> str | None:
    """One wrong byte of a key hardly changes the traces, but it does change what the chip answered."""
    outputs, runs, spent = recorded_outputs(overlay.traces), overlay.runs, 0
    answered: Sequence[int] = [] if outputs is None else [row for row in overlay.rows if outputs[row].any()]
    wrong = []
    for row in answered[:_OUTPUTS_CHECKED]:
        assert outputs is not None
        run = run_trial(runs.bench, runs.trial(row))
        if len(run.output or b"") != outputs.shape[1] or run.output == outputs[row].tobytes():
            return None  # it is something else than the firmware's answer, or the others were garbled
        wrong.append(
            f"trace {row} has the output {outputs[row].tobytes()[:32].hex()}, and the simulated run gives "
            f"{(run.output or b'')[:32].hex()}"
        )
        if (spent := spent + (run.cycles or 0)) > _OUTPUT_CYCLES:
            break
    return wrong[0] if wrong else None


def place_of(overlay: Overlay, cycle: int) -> str:
    runs = overlay.runs
    address = runs.instructions(runs.trial(overlay.rows[0]), Window(cycle, cycle + 1))
    code = f", at {SourceMap(runs.subject.image).locate(int(address[0]))}" if len(address) else ""
    return f"near cycle {cycle:,}{code}"
