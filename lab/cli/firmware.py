"""Commands that build and run firmware: build, keygen, exec, capture."""

import json
import secrets
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Annotated

from typer import Option

import leaklab
from leaklab.firmware.cache import cache_folder
from leaklab.traces import InputError

from .choices import Choices, takes_choices, takes_model
from .command import Outcome, progress_bar, unmodelled_lines
from .options import BenchName, ClusterAddress, Force, SampleWindow, Seed
from .subject import choose_subject, takes_subject


@takes_choices("input", "nonce")
def build(
    choices: Choices,
    out: Annotated[Path | None, Option(help="A folder for the ELF and HEX files.")] = None,
    seed: Seed = 0,
    force: Force = False,
) -> Outcome:
    """Build a firmware image. Without --out it goes to the cache."""

    operation = leaklab.prepare(**choices, seed=seed)
    image = operation.image
    if out is None and image.key_in_flash and choices["key"]:
        raise InputError("this image holds the private key in its flash; say with --out where it may go")
    folder = out or cache_folder() / "builds" / image.digest[:16]
    paths = leaklab.save_image(operation, folder, force or out is None)
    sizes = {"flash_bytes": image.flash_bytes, "static_bytes": image.static_bytes}
    lines = [
        f"{operation.spec}, with the {image.multiplier} kernels",
        f"{image.flash_bytes:,} bytes of flash, {image.static_bytes:,} bytes of static data",
        *(["RAM is short, so the key is part of this image"] if image.key_in_flash else []),
        *map(str, paths.values()),
    ]
    return Outcome({**image.describe(), **sizes, **paths}, "\n".join(lines))


def keygen(
    out: Annotated[Path | None, Option(help="A .pem, .der or .json file. Default: print JSON.")] = None,
    bits: Annotated[int | None, Option(help="The key size.")] = None,
    scheme: Annotated[str, Option(help="The cryptographic scheme; see `list`.")] = "rsa",
    kind: Annotated[
        str | None, Option(help="A special kind of key. Paillier has short-cut, with g = n + 1.")
    ] = None,
    seed: Annotated[
        int | None, Option(min=0, help="Make the key that other commands make from this seed.")
    ] = None,
    force: Force = False,
) -> Outcome:
    """Make a key for experiments. Never use it to protect anything."""

    from leaklab.capture.schemes.keys import generate_key, hex_fields, write_key

    key = generate_key(bits, secrets.randbits(128) if seed is None else seed, scheme, kind)
    if out is None:
        fields = hex_fields(key, secret=True)
        return Outcome(fields, json.dumps(fields, indent=2))
    write_key(key, out, force)
    data = {"out": out, "scheme": key.scheme, "bits": key.bits, **hex_fields(key, secret=False)}
    return Outcome(data, f"wrote a {key.bits}-bit {key.scheme} key to {out}")


@takes_subject(values=True)
def execute(choices: Choices, bench: BenchName = "simulator", seed: Seed = 0) -> Outcome:
    """Run one operation and show its result and cost."""

    subject = choose_subject(choices, seed)
    done = leaklab.execute(subject, bench, seed)
    rows = [
        *((name, value.hex()) for name, value in done.fields.items()),
        ("output", done.output.hex()),
        ("cycles", f"{done.cycles:,} ({done.seconds:.3g} s at 7.37 MHz)"),
        ("memory", f"{done.ram_bytes:,} bytes of RAM, {done.flash_bytes:,} of flash"),
    ]
    width = max(len(name) for name, _ in rows)
    lines = [f"{subject} ({done.source})", *(f"{name:{width}}  {value}" for name, value in rows)]
    lines += unmodelled_lines(done.unmodelled)
    return Outcome({**subject.describe(), **done.to_json()}, "\n".join(lines))


def _parse_rate(text: str | None) -> float | None:

    try:
        return None if text is None else float(Fraction(text[:40].lower().replace("e", "?")))
    except (ValueError, ZeroDivisionError):
        raise InputError(
            f"--samples-per-cycle takes a number such as 4, 0.25 or 1/16, not {text!r}"
        ) from None


@dataclass(frozen=True)
class CampaignOptions:
    traces: Annotated[int, Option(help="How many traces, both classes together.")] = 1
    plan: Annotated[str, Option(help="repeat, input, exponent, key or special.")] = "repeat"
    phase: Annotated[str, Option(help="What raises the trigger: blind, core, unblind or all.")] = "core"
    iterations: Annotated[
        str | None, Option(metavar="A:B", help="Only these passes of the exponent loop.")
    ] = None
    function: Annotated[
        str | None, Option(metavar="NAME", help="Only from this function's entry to its return.")
    ] = None
    calls: Annotated[
        str | None, Option(metavar="A:B", help="With --function: only calls A up to B. Default: all.")
    ] = None
    window: SampleWindow = None
    samples_per_cycle: Annotated[
        str | None,
        Option(metavar="RATE", help="Such as 4 or 1/16. Default: 1, or less for a very long trace."),
    ] = None
    store_key: Annotated[bool, Option("--store-key", help="Put each trace's secrets in the file.")] = False
    annotate: Annotated[bool, Option("--annotate", help="Store where each Montgomery operation starts.")] = (
        False
    )


@takes_subject()
@takes_model
def capture(
    choices: Choices,
    out: Annotated[Path, Option(help="The HDF5 file to write.", show_default=False)],
    options: CampaignOptions,
    bench: BenchName = "simulator",
    cluster: ClusterAddress = None,
    seed: Seed = 0,
    resume: Annotated[
        bool, Option("--resume", help="Continue the file, or start it if there is none.")
    ] = False,
    force: Force = False,
) -> Outcome:
    """Record power traces into an HDF5 file."""
    from leaklab.capture.simulator import model_of

    operation = choose_subject(choices, seed)
    with progress_bar("capture") as progress:
        given = {**vars(options), "seed": seed}
        given["samples_per_cycle"] = _parse_rate(options.samples_per_cycle)
        stored = leaklab.record(
            operation,
            out,
            **given,
            bench=bench,
            cluster=cluster,
            resume=resume,
            force=force,
            progress=progress,
        )
    with stored:
        count, samples, rate = len(stored), int(stored.lengths.max()), stored.attributes["samples_per_cycle"]
        data = {
            "out": out,
            "traces": count,
            "samples": samples,
            "source": stored.source,
            "samples_per_cycle": rate,
        }
        data["unmodelled"] = unmodelled = stored.attributes.get("unmodelled", [])
        coverage, model = stored.attributes.get("coverage"), model_of(stored.attributes)
    pace = f", one for every {1 / rate:g} cycles" if rate < 1 else ""
    if coverage:
        data["coverage"] = coverage
        pace = f", covering {coverage['part']} ({coverage['method']})"
    if model:
        data |= model
        pace += f" (model: {model['model_label']})"
    line = f"{out}: {count:,} {data['source']} trace{'' if count == 1 else 's'} of {samples:,} samples{pace}"
    return Outcome(data, "\n".join([line, *unmodelled_lines(unmodelled)]))


COMMANDS = {"build": build, "keygen": keygen, "exec": execute, "capture": capture}
