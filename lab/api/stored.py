"""Setting up the runs of one of our own trace files again, from what the file says of them."""

from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

from leaklab.capture import Campaign, Operation, Span, Subject, find_plan, generate_key, read_key
from leaklab.capture.schemes import Key, find_scheme
from leaklab.capture.schemes.keys import hex_fields
from leaklab.firmware import Spec, build
from leaklab.traces import InputError, TraceSet, Window

from .firmware import load_firmware

_NEEDED = ("firmware_hash", "plan", "phase", "iterations", "window", "seed", "samples_per_cycle", "bench")


def has_settings(traces: TraceSet) -> bool:
    """Whether `capture` made the traces, on any bench."""
    return all(name in traces.attributes for name in _NEEDED)


def stored_campaign(traces: TraceSet, subject: Subject[Any]) -> Campaign:
    """The subject under the file's settings. With other secrets than the file's, it makes other runs."""
    stored = traces.attributes
    plan, window = find_plan(stored["plan"]), Window.parse(stored["window"])
    span = Span.stored(stored)
    return Campaign(subject, len(traces), plan, span, window, stored["seed"], stored["samples_per_cycle"])


def stored_subject(
    traces: TraceSet, firmware: Subject[Any] | Path | str | None = None, key: Key | Path | str | None = None
) -> Subject[Any]:
    """`firmware`, or else the file's own, with another key if the file's is not to be had."""
    stored = traces.attributes
    if firmware is None and "firmware_config" in stored:
        firmware = stored["firmware_config"]
        if not Path(stored["firmware_config"]).is_file():
            raise InputError(f"the traces' firmware config {firmware} is not here; name it with --firmware")
    if isinstance(firmware, Path | str):
        firmware = _load(Path(firmware), stored)
    return firmware or _operation(stored, key)


def stored_spec(stored: Mapping[str, Any]) -> Spec:
    spec = Spec(**{field.name: stored[field.name] for field in fields(Spec) if field.name in stored})
    own = asdict(spec.switches)
    return replace(spec, **{name: value for name, value in stored["switches"].items() if value != own[name]})


def _load(path: Path, stored: Mapping[str, Any]) -> Subject[Any]:
    """Traces of an image that had no config hold its call as their description."""
    interface = stored.get("interface", {})
    had_no_config = interface.get("image") == Path(stored.get("firmware_config", "")).name
    call = interface.get("description") if had_no_config and path.suffix.lower() != ".toml" else None
    return load_firmware(path, stored.get("masks", True), target=stored.get("target"), call=call)


def _operation(stored: Mapping[str, Any], key: Key | Path | str | None) -> Operation:
    if "switches" not in stored:
        raise InputError("the traces do not say how to build their firmware; give its subject as `firmware`")
    spec = stored_spec(stored)
    numbers = (int(stored[name], 16) if name in stored else None for name in ("fixed_input", "nonce"))
    chosen = _key(stored, spec, key)
    if hex_fields(chosen, secret=False) != stored["public_key"]:  # the fixed values may not fit another key
        return Operation(build(spec), chosen)
    return Operation(build(spec), chosen, *numbers)


def _key(stored: Mapping[str, Any], spec: Spec, given: Key | Path | str | None) -> Key:
    def numbers(name: str) -> dict[str, int]:
        return {field: int(value, 16) for field, value in stored[name].items()}

    scheme = find_scheme(spec.scheme)
    if given is not None:
        key = read_key(given, spec.scheme) if isinstance(given, Path | str) else given
        if key.fields(secret=False) != numbers("public_key"):
            raise InputError("the traces were made with another key than the one given")
        return key
    if "private_key" in stored:
        return scheme.key_from_fields(numbers("private_key"))
    return generate_key(spec.bits, stored["seed"], spec.scheme)
