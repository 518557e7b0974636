"""A user's firmware as a victim and a second device. The second is loaded from public values alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from numpy.typing import NDArray

from leaklab.analysis.attacks.generic.devices import Devices
from leaklab.analysis.attacks.generic.mesd import GenericMesdResult, mesd
from leaklab.analysis.attacks.generic.template import GenericTemplateResult, template
from leaklab.analysis.keys.rsa import PublicKey
from leaklab.api.benches import unmodelled_on
from leaklab.capture import Acquisition, Bench, run_trial, trace_of
from leaklab.capture.recording.parallel import ordered_map
from leaklab.capture.recording.runs import Run
from leaklab.capture.subject.attack_config import Attack
from leaklab.capture.subject.base import Trial
from leaklab.capture.subject.custom import CustomFirmware
from leaklab.capture.subject.fields import Values
from leaklab.capture.subject.randomness import stream
from leaklab.traces import InputError, Progress, Window

_PROOF_BYTES = 16  # of output, over as many inputs as that takes: no wrong secret matches them by chance
_CONTROLS = 4  # secrets of the attacker's own, which must all give different outputs
_SEARCH_CYCLES = 5 * 10**9  # that the second device may spend on candidates
_TRIES = range(64, 20_001)


@dataclass(frozen=True)
class _Device:
    """Holds its secrets, and shows only traces and outputs. Input 0 is the config's fixed one."""

    subject: CustomFirmware
    bench: Bench
    seed: int
    role: str
    values: Values

    def trace(self, window: Window, number: int) -> NDArray[Any]:
        noise = stream(self.seed, self.role, "noise", number).getrandbits(64)
        return trace_of(self.bench, self._trial(0, number), Acquisition(window, seed=noise))

    def run(self, input_number: int = 0, number: int = 0) -> Run:
        return run_trial(self.bench, self._trial(input_number, number))

    def _trial(self, input_number: int, number: int) -> Trial:
        values = self.values
        if input_number:
            values = self.subject.vary(values, "input", stream(self.seed, "attack input", input_number))
        masks = stream(self.seed, self.role, "masks", input_number, number)
        return self.subject.trial_of(self.subject.vary(values, "mask", masks))


def mesd_on(subject: CustomFirmware, bench: Bench, seed: int, progress: Progress | None) -> GenericMesdResult:
    found = mesd(devices_of(subject, bench, seed), progress)
    return replace(found, unmodelled=unmodelled_on(bench))


def template_on(subject: CustomFirmware, bench: Bench, seed: int, **choices: Any) -> GenericTemplateResult:
    found = template(devices_of(subject, bench, seed), **choices)
    return replace(found, unmodelled=unmodelled_on(bench))


def attacked_field(subject: CustomFirmware) -> str:
    secrets, attack = subject.config.named("secret"), subject.config.attack or Attack()
    if attack.secret is None and not secrets:
        raise InputError(f"{subject} has no field whose role is secret, so there is nothing to attack")
    if attack.secret is None and len(secrets) > 1:
        raise InputError(
            f"attack.secret: {subject} has the secrets {', '.join(secrets)}; say which is the exponent, "
            f'with secret = "{secrets[0]}" in an [attack] table'
        )
    return attack.secret or secrets[0]


def devices_of(subject: CustomFirmware, bench: Bench, seed: int) -> Devices:
    """One bench plays both. Secrets are numbers, in the byte order of their field."""
    name, fixed = attacked_field(subject), subject.fixed(seed)
    field, attack = subject.config.fields[name], subject.config.attack or Attack()
    bench.program(subject.image)
    victim = _Device(subject, bench, seed, "victim", fixed)
    public = {each: value for each, value in fixed.items() if each not in subject.config.named("secret")}

    def own_values(number: int) -> Values:
        return subject.vary(public, "key", stream(seed, "attacker's key", number))

    def second(secret: int) -> _Device:
        values = {**own_values(0), name: secret.to_bytes(field.size, field.order)}
        return _Device(subject, bench, seed, "second", values)

    def own_secret(number: int) -> int:
        return int.from_bytes(own_values(number)[name], field.order)

    first = second(own_secret(0)).run()
    confirm: Callable[[int], bool]
    if key := attack.public_key:
        confirm, proof, tries = PublicKey(*key).is_private, "the public key confirms it", _TRIES[-1]
        if not confirm(int.from_bytes(fixed[name], field.order)):  # or no attack could ever succeed
            raise InputError(
                f"attack.n: {name}, read as a {field.order}-endian number, is not the private exponent of n "
                "and e; give the field its `value` and `order`, or leave out n and e"
            )
    else:
        inputs = range(-(-_PROOF_BYTES // max(len(first.output or b""), 1)))
        _check_outputs(subject, name, [second(own_secret(number)) for number in range(_CONTROLS)], inputs)
        confirm = partial(_gives_outputs, second, [victim.run(number).output for number in inputs])
        proof = "with it the second device gives the victim's outputs"
        tries = min(max(_SEARCH_CYCLES // (first.cycles or 1), _TRIES[0]), _TRIES[-1])

    @cache
    def outputs(secret: int) -> list[bytes | None]:
        return [second(secret).run(number).output for number in inputs]

    return Devices(
        bits=8 * field.size,
        victim=victim.trace,
        second=lambda secret, window, number: second(secret).trace(window, number),
        cycles=lambda secret: second(secret).run().cycles or 0,
        own_secret=own_secret,
        confirm=confirm,
        matters=lambda secret, bit: (
            bool(key) or not _gives_outputs(second, outputs(secret), secret ^ 1 << bit)
        ),
        proof=proof,
        tries=tries,
        jitter=bench.settings().get("model", {}).get("jitter", 0),
        source=bench.source,
        map=partial(ordered_map, workers=bench.workers),
    )


def _gives_outputs(second: Callable[[int], _Device], outputs: list[bytes | None], secret: int) -> bool:
    return all(second(secret).run(number).output == output for number, output in enumerate(outputs))


def _check_outputs(subject: CustomFirmware, name: str, own: list[_Device], inputs: range) -> None:
    """Outputs prove a secret only if they follow from it, and from nothing that the attacker lacks."""
    outputs = [tuple(device.run(number).output for number in inputs) for device in own]
    if len(set(outputs)) < len(own):
        flaw = f"different values of {name} give the same output"
    elif own[0].run(number=1).output != outputs[0][0]:
        flaw = "its output changes with its masks"
    else:
        return
    raise InputError(
        f"attack: nothing public can confirm a secret of {subject}, as {flaw}; make the result an output, "
        "or give an RSA public key as n and e in an [attack] table"
    )
