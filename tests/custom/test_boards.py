"""Users' serial firmware on a ChipWhisperer: the vendor's real package, with a stand-in beyond USB."""

from contextlib import nullcontext

import numpy as np
import pytest

from leaklab import load_firmware, record
from leaklab.traces import InputError
from tests.custom import test_serial, test_uart
from tests.custom.projects import write_project
from tests.custom.test_serial import config  # noqa: F401
from tests.hardware.conftest import bus, vendor  # noqa: F401


@pytest.fixture
def on_a_board(bus, tmp_path):  # noqa: F811
    def run(path, baud=230_400, scope="lite"):
        bus.plug(scope, load_firmware(path).image)
        (tmp_path / "bench.toml").write_text(f'kind = "chipwhisperer"\nbaud = {baud}\nretries = 0')
        firmware, bench = load_firmware(path), tmp_path / "bench.toml"
        return record(firmware, tmp_path / "t.h5", traces=4, plan="input", bench=bench)

    return run


def test_simpleserial(config, on_a_board, cli, tmp_path):  # noqa: F811
    with on_a_board(config, test_serial.baud_of(config)) as traces:
        assert traces.source == "measured" and test_serial.sums_are_right(traces)
    (tmp_path / "gate.toml").write_text(
        f'[[check]]\nname = "board"\nfirmware = "{config}"\nbench = "bench.toml"\n'
        'plan = "input"\ntraces = 40\nexpect = "leak"'
    )
    done = cli("gate", tmp_path / "gate.toml", "--out", tmp_path / "out", "--no-plots", "--json")
    assert (done.status, done.json["checks"][0]["source"]) == (0, "measured")


def test_a_command_that_is_not_answered(config, on_a_board):  # noqa: F811
    with on_a_board(test_serial.unanswered(config), test_serial.baud_of(config)) as traces:
        assert (np.diff(traces.metadata["output"][:, 0]) == 1).all()  # each run was done, and only once


@pytest.mark.parametrize("scope", ["lite", "husky"])
def test_a_dialogue_that_listens_to_start_up(on_a_board, tmp_path, scope):
    with on_a_board(test_uart.console(tmp_path, afterwards=test_uart.HALTS), scope=scope) as traces:
        assert traces.source == "measured" and test_uart.sums_are_right(traces)


@pytest.mark.parametrize(("afterwards", "keys"), [("", ""), (test_uart.HALTS, "reset = true")])
def test_what_a_dialogue_leaves_unread_is_dropped(on_a_board, tmp_path, afterwards, keys):
    steps = test_uart.STEPS.replace('{ await = "> " },', "")
    with on_a_board(test_uart.console(tmp_path, steps, afterwards, keys=keys)) as traces:
        assert test_uart.sums_are_right(traces)


def test_a_board_has_no_more_ram_than_its_chip(on_a_board, tmp_path):
    path = test_uart.console(tmp_path)
    path.write_text(f"ram = 9000\n{path.read_text()}")
    with pytest.raises(InputError, match="only the simulator can enlarge"):
        on_a_board(path)


@pytest.mark.parametrize("answer", ["10", "11"])
def test_a_board_must_give_the_known_answers(on_a_board, tmp_path, answer):
    source = """
    int main(void) {
        hal_init();
        for (;;) {
            uint8_t text = hal_receive();
            hal_trigger_high();
            for (volatile int i = 0; i < 30; i++) {}
            hal_trigger_low();
            hal_send(text + 1);
        }
    }
    """
    keys = """
    fields.text = { bytes = 1, role = "random" }
    uart.steps = [{ send = ["text"], reply = 1, trigger = true }]
    vector = [{ fields.text = "0f", output = "10" }]
    """
    path = write_project(tmp_path, source, keys.replace("10", answer))
    with nullcontext() if answer == "10" else pytest.raises(InputError, match="should be 11, and is 10"):
        on_a_board(path).close()
