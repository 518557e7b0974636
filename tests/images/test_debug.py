"""Names and lines, from each kind of debug information."""

import pytest

from leaklab import load_firmware, run_audit
from leaklab.capture.symbols import find_function, find_variable, function_copies
from leaklab.firmware import CHIPS, Image
from leaklab.firmware.debug.symbols import source_name
from leaklab.firmware.sourcemap import SourceMap
from leaklab.traces import InputError
from tests.custom.projects import calling
from tests.images.sources import built, converted, line_of

CHIP = CHIPS["atmega128"]

CPP = """
#include <stdint.h>
#define KEPT __attribute__((noinline, noclone, used))
namespace vault { struct Lock { uint8_t pin; KEPT bool open(uint8_t guess) const; }; }
bool vault::Lock::open(uint8_t guess) const { return guess == pin; }
KEPT int mix(int a) { return a + 1; }
KEPT int mix(long a) { return a >> 9; }
vault::Lock lock;
int main() { return lock.open(mix(lock.pin + 0) + mix(lock.pin + 0L)); }
"""


def audit(folder, content, function="verify", **settings):
    (folder / "image").write_bytes(content)
    (folder / "a.toml").write_text(f'image = "image"\ntarget = "atmega128"\n{calling(function)}')
    return run_audit(load_firmware(folder / "a.toml"), inputs=4, **settings)


@pytest.mark.parametrize("flags", [["-gstabs"], ["-gdwarf-4"], ["-gstabs+", "-flto"], ["-gdwarf-2", "-flto"]])
def test_an_audit_names_the_lines(tmp_path, flags):
    result = audit(tmp_path, built(*flags))
    assert {(each.kind, each.place.source, each.place.function) for each in result.findings} == {
        ("branch", f"main.c:{line_of('main.c', 'compare')}", "verify"),
        ("address", f"table.h:{line_of('table.h', 'lookup')}", "verify"),
    }
    assert not result.notes


def test_stabs_and_dwarf_agree_on_every_instruction():
    images = [Image(CHIP, built(flag, f"-Wa,-{flag}")) for flag in ("-gstabs", "-gdwarf-2")]
    assert images[0].digest == images[1].digest
    stabs, dwarf = (
        [SourceMap.locate(lines, n) for n in range(0, 600, 2)] for lines in map(SourceMap, images)
    )
    assert stabs == dwarf
    assert stabs[images[0].symbols["masked"].address // 2 + 1][2:] == (
        "masked.S",
        line_of("masked.S", "widen"),
    )


@pytest.mark.parametrize(("option", "note"), [("-Oihex", "a HEX file has no"), ("-S", "a stripped image")])
def test_without_symbols_an_audit_gives_addresses(tmp_path, option, note):
    elf = built("-gstabs")
    expected, bare = audit(tmp_path, elf).findings, converted(elf, option)
    with pytest.raises(InputError, match=r"has no function 'verify' nor any other name.*an address"):
        audit(tmp_path, bare)
    entry = hex(Image(CHIP, elf).symbols["verify"].address)
    result = audit(tmp_path, bare, entry, allow=[hex(expected[0].place.address)])
    assert [(each.place.source, each.place.instruction, each.allowed) for each in result.findings] == [
        (f"{each.place.address:#06x}", each.place.instruction, each is expected[0]) for each in expected
    ]
    assert any(note in each for each in result.notes)


def test_statics_of_one_name_are_told_apart():
    image = Image(CHIP, built("-gstabs"))
    with pytest.raises(InputError, match=r"2 functions called 'helper'.*main.c:helper.*other.c:helper"):
        find_function(image, "helper")
    assert SourceMap(image).locate(find_function(image, "other.c:helper").address).file == "other.c"
    with pytest.raises(InputError, match=r"only as helper\.constprop.*noclone"):
        find_function(image, "main.c:helper")
    (clone,) = function_copies(image, "main.c:helper")
    assert find_function(image, clone.symbol) == clone
    with pytest.raises(InputError, match=r"no function 'dropped'.*dropped as unused"):
        find_function(image, "dropped")
    with pytest.raises(InputError, match="did you mean verify"):
        find_function(image, "verfy")


@pytest.mark.parametrize("flags", [["-gstabs"], ["-gstabs", "-flto"]])
def test_a_variable_is_found_in_its_memory(flags):
    image = Image(CHIP, built(*flags))
    for name, space, value in (("stored", "eeprom", b"\1\2\3\4"), ("constants", "program", b"\x09\x08\7\6")):
        found = find_variable(image, name)
        assert (found.space, image.read(found.address, found.size, found.space)) == (space, value)
    assert find_variable(image, "state").address in CHIP.ram
    with pytest.raises(InputError, match="no function 'constants'"):
        find_function(image, "constants")


def test_cpp_names():
    image = Image(CHIP, built(main_cpp=CPP))
    found = find_function(image, "vault::Lock::open")
    assert SourceMap(image).locate(found.address).function == "vault::Lock::open"
    with pytest.raises(InputError, match=r"choose one of _Z3mixi, _Z3mixl|choose one of _Z3mixl, _Z3mixi"):
        find_function(image, "mix")
    with pytest.raises(InputError, match="did you mean vault::Lock::open"):
        find_function(image, "open")
    assert find_function(image, "_Z3mixl").name == "mix"


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("_ZL4takePh.constprop.3", "take"),
        ("_ZN3AesC2Ev", "Aes::Aes"),
        ("_ZN3AesD1Ev", "Aes::~Aes"),
        ("_ZN12_GLOBAL__N_13mixEh", "mix"),
        ("_ZN2nsL3keyE", "ns::key"),
        ("_ZN3BoxIiE3getEv", "_ZN3BoxIiE3getEv"),
        ("_ZTV5Print", "_ZTV5Print"),
        ("helper.lto_priv.3", "helper"),
        (".L3", ".L3"),
    ],
)
def test_source_names(symbol, name):
    assert source_name(symbol) == name
