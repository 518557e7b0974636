"""A small run of every command, and the keys of the JSON that it prints."""

import shutil

import numpy as np

from tests.released.stored import FOLDER

_SMALL = "--bits 128 --variant square-multiply"
_WINDOW = "--bits 128 --variant fixed-window --window-bits 2"

# In order: later ones read what earlier ones wrote.
COMMANDS = [
    "list",
    "doctor",
    "toolchain install avr",
    "keygen --bits 128 --out key.json",
    "keygen --bits 128",
    "keygen --scheme p256",
    "keygen --scheme paillier --bits 128 --out paillier.json",
    "paillier-add --key paillier.json 2 3",
    "paillier-multiply --key paillier.json 2 --by 3",
    f"build {_SMALL} --out images",
    f"exec {_SMALL}",
    f"profile {_SMALL}",
    f"overhead {_SMALL} --multiplier compact --target cw308-xmega",
    "overhead --kernels --scheme p256 --target atmega128",
    f"capture {_SMALL} --samples-per-cycle 1/8 --out one.h5",
    "capture --firmware remask.toml --plan key --traces 200 --out masked.h5",
    "info one.h5",
    "info masked.h5",
    "info missing.h5",
    "plot call.h5",
    "convert call.h5 call.npz",
    "filter call.h5 filtered.h5 --lowpass 0.1",
    "resample call.h5 resampled.h5 --ratio 1/2",
    "align call.h5 aligned.h5",
    "tvla masked.h5 --order 2 --curve 2 --locate",
    "tvla call-ragged.h5",
    "tvla masked.h5 --rule classic",
    "snr serial11.h5 --value input --byte 0 --weight",
    "audit --firmware count.toml",
    "audit --bits 128 --variant constant-time --inputs 1 --secrets 2",
    "gate gate.toml --no-plots",
    "spa one.h5",
    "spa call.h5",
    f"capture {_WINDOW} --out window.h5",
    "horizontal window.h5",
    f"mesd {_WINDOW}",
    f"semd {_SMALL} --traces 8",
    f"zemd {_SMALL} --traces 8",
    f"subtraction {_WINDOW} --traces 8",
    f"template {_WINDOW} --traces 48",
    "template known.npy unknown.npy --labels known.txt --truth unknown.txt --segments 8",
    "run small.toml",
    "demo",
    "report tiny.toml",
]

_TVLA = '{ kind = "tvla", traces = 40, window = "300:500", locate = true }'
_EXPERIMENT = 'variants = ["square-multiply"]\nfirmware = { bits = 128 }\n'
_FILES = {
    "small.toml": f'{_EXPERIMENT}steps = [{{ kind = "spa" }}, {{ kind = "fault", faults = 1 }}, {_TVLA}]',
    "tiny.toml": f"{_EXPERIMENT}steps = [{_TVLA}]",
    "demo": f"{_EXPERIMENT}steps = [{_TVLA}]",  # a file is taken before the shipped experiment of its name
    "gate.toml": """check = [
        { name = "fresh", firmware = "remask.toml", plan = "key", traces = 200, expect = "pass" },
        { name = "recorded", firmware = "remask.toml", file = "call.h5", expect = "leak" },
        { name = "audit", firmware = "count.toml", test = "audit", expect = "pass" },
    ]""",
}


def prepare(folder):
    shutil.copytree(FOLDER, folder, dirs_exist_ok=True)
    for name, text in _FILES.items():
        (folder / name).write_text(text)
    random = np.random.default_rng(0)
    for name, count in (("known", 40), ("unknown", 1)):
        labels = random.integers(2, size=(count, 8))
        np.save(folder / f"{name}.npy", labels.repeat(4, axis=1) + random.normal(0, 0.1, (count, 32)))
        np.savetxt(folder / f"{name}.txt", labels.ravel(), "%d")


def key_paths(value, path=""):
    """Every key at any depth, as `rows[].cycles`."""
    if isinstance(value, list):
        return {found for each in value for found in key_paths(each, f"{path}[]")}
    if not isinstance(value, dict):
        return set()
    paths = {f"{path}.{key}".removeprefix("."): each for key, each in value.items()}
    return {*paths, *(found for name, each in paths.items() for found in key_paths(each, name))}
