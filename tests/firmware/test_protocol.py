"""SimpleSerial 2.1, on both ends. The frames in hex are what ChipWhisperer's own client and library make."""

import pytest
from cobs import cobs
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from leaklab.capture import Device
from leaklab.capture.protocol.device import Field
from leaklab.capture.protocol.simpleserial import (
    LinkError,
    RefusedError,
    SimpleSerial,
    crc8,
    decode_reply,
    encode_request,
)
from leaklab.firmware import BAUD, Spec, build
from leaklab.firmware.chips import BUILD_TARGETS
from tests.firmware.running import programmed

ACKS = {0: "03650102eb00", 1: "05650101a600", 2: "056501027100", 4: "056501049200", 5: "05650105df00"}


@pytest.fixture(params=BUILD_TARGETS)
def bench(request):
    return programmed(build(Spec(target=request.param, variant="blinded", crt=True)))


def exchange(bench, frame):
    bench.write(frame)
    return bench.read().hex()


def test_the_client_makes_and_reads_the_vendors_frames():
    assert crc8(b"123456789") == 0xC3
    assert encode_request(ord("v"), 0, b"").hex() == "027601027900"
    assert encode_request(0x10, 2, bytes.fromhex("de00ad00")).hex() == "05100204de02ad028d00"
    assert decode_reply(bytes.fromhex("047204de02ad0268")) == (ord("r"), bytes.fromhex("de00ad00"))


@pytest.mark.parametrize(
    ("frame", "cause"), [("047204de02ad0269", "CRC"), ("047205de02ad0268", "length"), ("0972", "damaged")]
)
def test_the_client_refuses_damaged_replies(frame, cause):
    with pytest.raises(LinkError, match=cause):
        decode_reply(bytes.fromhex(frame))


def test_version_and_baud(bench):
    assert exchange(bench, bytes.fromhex("027601027900")) == "057201034e00" + ACKS[0]
    assert bench.baud == pytest.approx(BAUD, rel=0.01)


def test_each_bad_frame_draws_one_acknowledgement(bench):
    short = b"v\x00\x05"
    assert exchange(bench, encode_request(ord("q"), 0, bytes(range(249)))) == ACKS[1]
    assert exchange(bench, bytes.fromhex("027601027a00")) == ACKS[2]
    assert exchange(bench, cobs.encode(short + bytes([crc8(short)])) + b"\0") == ACKS[4]
    assert exchange(bench, encode_request(ord("l"), Field.KEY, bytes(249))) == ACKS[4]
    assert exchange(bench, b"\0\0") == ACKS[5] * 2
    assert exchange(bench, b"\x09\x76\x00") == ACKS[5]
    assert SimpleSerial(bench).request(ord("w")) == b"vwlxf"


def test_only_the_value_comes_back_and_nothing_is_written_past_a_field(bench):
    device, value = Device(bench), bytes([0, 0, 7] * 10 + [0, 0])
    device.load(Field.VALUE, value)
    assert device.fetch(32) == value
    with pytest.raises(RefusedError):
        device.load(Field.VALUE, bytes(33))
    with pytest.raises(RefusedError):
        SimpleSerial(bench).request(ord("f"), Field.KEY, bytes([0, 0, 16]))


def test_the_generator_is_aes_in_counter_mode(bench):
    key, counter = bytes(range(16)), bytes.fromhex("00" * 13 + "01fffe")
    Device(bench).load(Field.SEED, key + counter)
    address, blocks = bench.image.symbols["value"].address, b""
    for _ in range(3):
        bench.call("ll_random_block", address)
        blocks += bench.peek(address, 16)
    assert blocks == Cipher(algorithms.AES(key), modes.CTR(counter)).encryptor().update(bytes(48))
