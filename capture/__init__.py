"""Running firmware on a bench and recording its traces."""

from .bench import Acquisition, Bench
from .board import Board
from .errors import BenchError
from .protocol.device import Device
from .recording.campaign import Campaign
from .recording.recorder import capture
from .recording.runs import run_trial, trace_of
from .schemes.keys import generate_key, read_key, write_key
from .schemes.operation import Operation
from .simulator import LeakageModel, SimulatorBench
from .subject.base import Subject
from .subject.phases import PHASES, Span
from .subject.plans import PLANS, find_plan

__all__ = [
    "PHASES",
    "PLANS",
    "Acquisition",
    "Bench",
    "BenchError",
    "Board",
    "Campaign",
    "Device",
    "LeakageModel",
    "Operation",
    "SimulatorBench",
    "Span",
    "Subject",
    "capture",
    "find_plan",
    "generate_key",
    "read_key",
    "run_trial",
    "trace_of",
    "write_key",
]
