"""A subject as a victim and a second device. The second is loaded from public values alone."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from leaklab.analysis.attacks.second_device.devices import MOST_TRIES, UnknownLoop
from leaklab.analysis.keys.rsa import PublicKey
from leaklab.capture import run_trial
from leaklab.capture.recording.parallel import ordered_map
from leaklab.capture.schemes import p256_curve
from leaklab.capture.subject.attack_config import Attack
from leaklab.capture.subject.randomness import stream
from leaklab.capture.subject.trial import Trial, is_randomised
from leaklab.traces import InputError, NotApplicableError

from .victim import Rig

_PROOF_BYTES = 16  # of output, over as many inputs as that takes: no wrong secret matches them by chance
_CONTROLS = 4  # secrets of the attacker's own, which must all give different outputs
_SEARCH_CYCLES = 5 * 10**9  # that the second device may spend on candidates
_FEWEST_TRIES = 64


def public_check(table: Attack) -> Callable[[int], bool] | None:
    """Whether a secret belongs to the public key, if there is one."""
    if key := table.public_key:
        return PublicKey(*key).is_private
    if (point := table.number("public_point")) is None:
        return None
    public, order = p256_curve.decode(point), p256_curve.N
    return lambda d: d % order > 0 and p256_curve.public_point(d % order) == public


def check_key(rig: Rig) -> None:
    """No attack could confirm a secret that is not the public key's."""
    if (check := public_check(rig.attack)) and not any(map(check, rig.subject.exponents(rig.values()))):
        raise InputError(
            f"attack.{'n' if rig.public_key else 'public_point'}: the secret does not belong to this "
            "public key; give its field the right `value` and `order`, or leave out the key"
        )


def devices_of(rig: Rig) -> UnknownLoop:
    """One bench plays both."""
    table, bench, device = rig.attack, rig.bench, rig.subject.second_device()
    bits, randomised = (device.secrets.stop - 1).bit_length(), is_randomised(rig.trial(0))
    secret_of = partial(table.secret_read_as, bits=bits)

    def second(guess: int, masks: int = 0, input_number: int = 0) -> Trial:
        return device.trial(rig.values(input_number), secret_of(guess), stream(rig.seed, "second", masks))

    def own_guess(number: int) -> int:
        return stream(rig.seed, "attacker's key", number).randrange(device.secrets.start, device.secrets.stop)

    proof: dict[str, Any]
    if check := public_check(table):
        check_key(rig)
        key = table.public_key
        proof = {"confirm": lambda guess: check(secret_of(guess)), "key": key and PublicKey(*key)}
    else:
        proof = _by_outputs(rig, second, own_guess)
    return UnknownLoop(
        bits=bits,
        loop_bits=max(table.bits or 0, bits) if check else bits,
        victim=lambda window, number: rig.measure(rig.trial(number), "victim", number, window),
        second=lambda guess, window, number: rig.measure(second(guess), "second", number, window),
        # Masks hide the victim's input, so then training must not rely on it.
        training=lambda guess, number: rig.measure(
            second(guess, number + 1, number + 1 if randomised else 0), "training", number
        ),
        runs_guesses=table.blinding is not None or not randomised,
        cycles=lambda guess: run_trial(bench, second(guess)).cycles or 0,
        own_guess=own_guess,
        secret_of=secret_of,
        jitter=rig.jitter,
        source=rig.source,
        map=partial(ordered_map, workers=bench.workers),
        **proof,
    )


def _by_outputs(rig: Rig, second: Callable[..., Trial], own_guess: Callable[[int], int]) -> dict[str, Any]:
    """Outputs prove a secret only if they follow from it, and from nothing that the attacker lacks."""
    first = run_trial(rig.bench, second(own_guess(0)))
    inputs = range(-(-_PROOF_BYTES // max(len(first.output or b""), 1)))

    @cache
    def output(guess: int, input_number: int, masks: int = 0) -> bytes | None:
        return run_trial(rig.bench, second(guess, masks, input_number)).output

    own = {tuple(output(own_guess(number), each) for each in inputs) for number in range(_CONTROLS)}
    if len(own) < _CONTROLS or output(own_guess(0), 0, masks=1) != first.output:
        same = len(own) < _CONTROLS
        flaw = "different secrets give the same output" if same else "its output changes with its masks"
        raise NotApplicableError(
            f"attack: nothing public can confirm a secret of {rig}, as {flaw}; make the result an output, "
            "or give an RSA public key as n and e in an [attack] table"
        )
    victims = [run_trial(rig.bench, rig.trial(0, each)).output for each in inputs]
    return {
        "confirm": lambda guess: all(output(guess, each) == victims[each] for each in inputs),
        "matters": lambda guess, bit: any(
            output(guess, each) != output(guess ^ 1 << bit, each) for each in inputs
        ),
        "proof": "with it the second device gives the victim's outputs",
        "tries": min(max(_SEARCH_CYCLES // (first.cycles or 1), _FEWEST_TRIES), MOST_TRIES),
    }
