"""How long a campaign's whole operation takes, so that a test can say what share of it was recorded."""

from contextlib import suppress

from ..errors import BenchError
from ..simulator import SimulatorBench
from ..subject.phases import WHOLE
from .campaign import Campaign
from .runs import run_trial

_LONGEST = 10**10  # cycles; past the longest of our own operations, and soon reached by firmware that hangs


def operation_cycles(campaign: Campaign) -> int | None:
    """Of the first trial, with all its phases, on the simulator. None if that cannot run it to its end."""
    bench = SimulatorBench(cycle_limit=_LONGEST)
    with suppress(BenchError):
        bench.program(campaign.subject.image)
        return run_trial(bench, campaign.subject.trial(campaign.plan, WHOLE, campaign.seed, 0)).cycles
    return None
