"""What an attacker gets of a victim, on a bench or in a file: the public facts, and traces."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis.keys.target import PublicFacts
from leaklab.api.benches import unmodelled_on
from leaklab.api.operations import Execution, execute, record
from leaklab.api.stored import stored_spec
from leaklab.capture import PLANS, Acquisition, Bench, Subject, Trial, trace_of
from leaklab.capture.recording.parallel import ordered_map
from leaklab.capture.schemes.operation import attack_on
from leaklab.capture.simulator import model_of
from leaklab.capture.subject.attack_config import Attack
from leaklab.capture.subject.base import Title
from leaklab.capture.subject.randomness import stream
from leaklab.firmware import build
from leaklab.traces import InputError, NotApplicableError, Progress, Trace, TraceSet, Window

Observation = tuple[int, NDArray[Any]]  # an input and its trace

T = TypeVar("T")

_HOW = "record them with `leaklab capture --plan input`, or make a PublicFacts for leaklab.analysis"


class Victim(ABC):
    subject: Subject[Any] | None
    progress: Progress | None
    source: str
    trace_file: Path | None = None  # in which what is recorded for it is left

    @property
    @abstractmethod
    def title(self) -> Title: ...

    @abstractmethod
    def describe(self) -> dict[str, Any]: ...

    @abstractmethod
    def recording(self, **plan: Any) -> AbstractContextManager[TraceSet]:
        """The traces that these arguments of `record` ask for."""

    @property
    @abstractmethod
    def attack(self) -> Attack: ...

    @property
    @abstractmethod
    def settings(self) -> Mapping[str, Any]:
        """Of the bench, with `samples_per_cycle` if that is not 1."""

    @property
    @abstractmethod
    def unmodelled(self) -> tuple[str, ...]: ...

    @abstractmethod
    def trace(self, samples_per_cycle: float | None) -> AbstractContextManager[Trace]:
        """One of the whole loop."""

    @abstractmethod
    def observations(self) -> AbstractContextManager[Iterator[Observation]]:
        """Whole traces of the loop, on inputs that vary."""

    @property
    def public_key(self) -> tuple[int, int] | None:
        return self.attack.public_key

    @property
    def model(self) -> str | None:
        return model_of({"bench": self.settings}).get("model_label")

    def cost(self) -> Execution | None:
        return None

    @property
    def loop(self) -> str | None:
        return self.attack.loop

    @property
    def rig(self) -> "Rig":
        raise NotApplicableError("this needs the firmware on a bench, and not only its traces")

    @property
    def jitter(self) -> int:
        cycles = self.settings.get("model", {}).get("jitter", 0)
        return round(cycles * self.settings.get("samples_per_cycle", 1))

    @cached_property
    def facts(self) -> PublicFacts:
        table = self.attack
        if not ((n := table.number("n")) and table.loop):
            raise NotApplicableError(
                "this attack is for a secret exponentiation modulo a public n, such as the RSA private "
                "operation; for yours, give n and loop under [attack], and name the config with --firmware"
            )
        if table.crt:
            raise NotApplicableError(
                "this attack is for RSA without CRT: it takes the trace for one exponentiation modulo n"
            )
        length = 8 * -(-n.bit_length() // 8)
        return PublicFacts(
            n,
            table.number("e"),
            radix_bits=table.radix_bits or length,
            exponent_bits=table.bits or length,
            window_bits=table.window_bits if table.loop == "window" else None,
            subtracts_on_carry=table.subtracts_on_carry,
            samples_per_cycle=self.settings.get("samples_per_cycle", 1.0),
            jitter=self.jitter,
            loop="left-to-right" if table.loop == "window" else table.loop,
            montgomery=table.radix_bits != 0,
        )


@dataclass
class Rig(Victim):
    """A subject on a bench, which also plays any device on which the attacker loads secrets."""

    subject: Subject[Any]
    bench: Bench
    seed: int = 0
    progress: Progress | None = None
    trace_file: Path | None = None

    def __post_init__(self) -> None:
        self.source = self.bench.source

    def __str__(self) -> str:
        return str(self.subject)

    @property
    def title(self) -> Title:
        return self.subject.title

    def describe(self) -> dict[str, Any]:
        return self.subject.describe()

    @property
    def attack(self) -> Attack:
        return self.subject.attack

    @property
    def settings(self) -> Mapping[str, Any]:
        return self.bench.settings()

    @property
    def unmodelled(self) -> tuple[str, ...]:
        return unmodelled_on(self.bench)

    @property
    def rig(self) -> "Rig":
        return self

    def cost(self) -> Execution:
        return execute(self.subject, self.bench, self.seed)

    def values(self, input_number: int = 0) -> Any:
        """The victim's. Input 0 is its fixed one."""
        values = self.subject.fixed(self.seed)
        if not input_number:
            return values
        return self.subject.vary(values, "input", stream(self.seed, "attack input", input_number))

    def trial(self, number: int, input_number: int = 0) -> Trial:
        """The victim's, with fresh masks for each number."""
        rng = stream(self.seed, "victim", number)
        return self.subject.trial_in(
            self.attack.span, self.subject.vary(self.values(input_number), "mask", rng), rng
        )

    def measure(self, trial: Trial, role: str, number: int, window: Window | None = None) -> NDArray[Any]:
        noise = stream(self.seed, role, "noise", number).getrandbits(64)
        return trace_of(self.bench, trial, Acquisition(window or Window(), seed=noise))

    def observe(self, number: int) -> Observation:
        trial = self.trial(number, number + 1)
        return self.subject.base(trial.input), self.measure(trial, "victim", number)

    def observations(self) -> AbstractContextManager[Iterator[Observation]]:
        return self.endlessly(self.observe)

    def endlessly(self, run: Callable[[int], T]) -> closing[Generator[T, None, None]]:
        """The results of run 0, 1, 2 and so on, on all the bench's workers."""
        return closing(ordered_map(run, count(), self.bench.workers))

    @contextmanager
    def recording(self, **plan: Any) -> Iterator[TraceSet]:
        with TemporaryDirectory() as folder:
            out = self.trace_file or Path(folder, "traces.h5")
            with record(
                self.subject, out, bench=self.bench, seed=self.seed, progress=self.progress, **plan
            ) as traces:
                yield traces

    @contextmanager
    def trace(self, samples_per_cycle: float | None) -> Iterator[Trace]:
        part = {"function": self.attack.function, "calls": self.attack.calls}
        with self.recording(samples_per_cycle=samples_per_cycle, **part) as traces:
            yield traces.trace()


@dataclass
class Recording(Victim):
    """Only the file's public attributes are read, and never a private key that it may hold."""

    traces: TraceSet
    name: str = "the traces"
    subject: Subject[Any] | None = None  # that made them, if it is a user's
    progress: Progress | None = None
    index: int = 0  # of the trace for an attack that takes one
    window: Window | str | None = None
    key: tuple[int, int] | None = None  # in place of the file's public key

    def __post_init__(self) -> None:
        self.source, stored = self.traces.source, self.traces.attributes.get("firmware_hash")
        if self.subject and stored not in (None, self.subject.describe()["firmware_hash"]):
            raise InputError(f"{self} was recorded from another image than {self.subject}")

    def __str__(self) -> str:
        return self.name

    @property
    def title(self) -> Title:
        return Title("recording", str(self.traces.attributes.get("target", self.source)), self.name)

    def describe(self) -> dict[str, Any]:
        return {"file": self.name, "source": self.source}

    @property
    def loop(self) -> str | None:
        return self.subject.attack.loop if self.subject else None

    @property
    def plan(self) -> str | None:
        """Of its two classes, if it has them. Other people's are taken to differ in their input."""
        plan = str(self.traces.attributes.get("plan", "input"))
        return plan if "label" in self.traces.metadata and plan in PLANS and PLANS[plan].has_classes else None

    def recording(self, **plan: Any) -> AbstractContextManager[TraceSet]:
        if self.plan != plan["plan"]:
            has = f"those of the plan {self.plan}" if self.plan else "no labels"
            raise NotApplicableError(
                f"this needs the two classes of the plan {plan['plan']}, and {self} has {has}"
            )
        return nullcontext(self.traces)

    @cached_property
    def attack(self) -> Attack:
        stored = self.traces.attributes
        if self.subject or not {"switches", "public_key"} <= stored.keys():
            return self.subject.attack if self.subject else Attack()
        public = {name: int(value, 16) for name, value in stored["public_key"].items()}
        return attack_on(build(stored_spec(stored)), public)

    @property
    def public_key(self) -> tuple[int, int] | None:
        """A stored one is taken as it is, so that one trace can be read without a compiler."""
        try:
            stored = self.traces.attributes["public_key"]
            return self.key or (int(stored["n"], 16), int(stored["e"], 16))
        except (KeyError, TypeError, ValueError):
            return self.key or (self.subject.attack.public_key if self.subject else None)

    @property
    def settings(self) -> Mapping[str, Any]:
        stored = self.traces.attributes
        bench = stored["bench"] if isinstance(stored.get("bench"), dict) else {}
        return {**bench, "samples_per_cycle": stored.get("samples_per_cycle") or 1.0}

    @property
    def unmodelled(self) -> tuple[str, ...]:
        return tuple(self.traces.attributes.get("unmodelled", ()))

    def trace(self, samples_per_cycle: float | None) -> AbstractContextManager[Trace]:
        return nullcontext(self.traces.trace(self.index, self.window))

    def observations(self) -> AbstractContextManager[Iterator[Observation]]:
        """The traces of the file's own key, one for each input."""
        traces, stored = self.traces, self.traces.attributes
        whole = {"window": "0:", "iterations": "all", "function": self.attack.function}
        whole |= {} if self.subject else {"phase": "core"}
        if any(stored.get(name, value) != value for name, value in whole.items()):
            raise NotApplicableError(
                "this attack needs the whole of phase core; capture without --phase, --window or "
                "--iterations, and with --function only as [attack] names it"
            )
        if (plan := stored.get("plan")) == "repeat" or "input" not in traces.metadata:
            raise NotApplicableError(f"this attack needs traces whose inputs vary; {_HOW}")
        labels = np.ravel(traces.metadata.get("label", np.zeros(len(traces))))
        label = {"exponent": 0, "key": 0, "special": 1}.get(str(plan))
        wanted = labels >= 0 if label is None else labels == label
        base = self.subject.base if self.subject else int.from_bytes
        rows = {base(bytes(traces.metadata["input"][row])): row for row in np.flatnonzero(wanted).tolist()}
        return nullcontext((value, traces.trace(row)[:]) for value, row in rows.items())
