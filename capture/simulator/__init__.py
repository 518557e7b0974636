"""A cycle-accurate simulator of the chips, with models of their power draw.

Where a reference simulator departs from the maker's documents we follow those, and the tests name the
difference. The XMEGA follows revision 0856L of the instruction set manual, but an OUT to the stack pointer
takes 2 cycles. These are unconfirmed:

- XMEGA: the cycles of pre-decrement, LDS, STS, ICALL, SBI and CBI; the power of a NOP, a sleep or an
  interrupt; and that the ATxmega128D4 lacks XCH, LAS, LAC, LAT and DES.
- MSP430: `@Rn` to PC and `push @Rn+`, where TI and mspdebug disagree; CPUXv2's CALLA, RETA and extended
  writes to PC; MPY32's latency in normal mode; and whether the F149 and F1611 have erratum MPY2.

These are simplified. Serial bytes move at once, but reach a receive interrupt at the baud rate. Clocks are
ready at once, input pins never change, and the MSP430's ACLK is 32,768 Hz. The XMEGA has no boot section. A
Cortex-M does not tail-chain handlers, saves the FPU's registers in no time, and sets no cumulative flags.
"""

from .bench import SimulatorBench
from .choice import ModelChoice, model_of
from .features import ACTIVITIES, CLASSES, DELAYS, FEATURES, WIRES, ChangeBlock, features_of
from .model import LeakageModel, Levels
from .power import Model, PowerModel, Weights, stored_model
from .recording import NO_ADDRESS, PathBlock

__all__ = [
    "ACTIVITIES",
    "CLASSES",
    "DELAYS",
    "FEATURES",
    "NO_ADDRESS",
    "WIRES",
    "ChangeBlock",
    "LeakageModel",
    "Levels",
    "Model",
    "ModelChoice",
    "PathBlock",
    "PowerModel",
    "SimulatorBench",
    "Weights",
    "features_of",
    "model_of",
    "stored_model",
]
