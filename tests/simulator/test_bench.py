from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from leaklab.capture import Acquisition, BenchError, SimulatorBench
from leaklab.capture.errors import NoTriggerError
from leaklab.capture.simulator import NO_ADDRESS
from leaklab.firmware import BAUD
from leaklab.firmware.sourcemap import SourceMap
from leaklab.traces import InputError, Window
from tests.simulator.programs import WORKER, assemble, bench_for, compile_c, trace


def churn(rounds, value):
    table = [0] * 64
    for n in range(rounds):
        value = (value * 5 + table[(n + 7) % 64] + 1) % 65536
        table[n % 64] = value % 256
    return value, table


@pytest.fixture
def bench(board):
    return bench_for(compile_c(board, WORKER))


def test_every_chip_answers_and_gives_a_sample_a_cycle(target):
    bench = bench_for(compile_c(target, WORKER))
    assert bench.baud == BAUD
    assert bench.read() == b""
    samples = trace(bench)
    bench.write(b"\x01")
    assert bench.read() == bytes([1, churn(256, 1)[1][0]])
    assert len(samples) == bench.trigger_cycles()


def test_a_window_halts_the_target_which_can_then_go_on(bench):
    for stop, finished in ((100, False), (None, True)):
        run = bench.fork()
        run.arm(Acquisition(Window(0, stop)))
        run.write(b"\x01")
        list(run.samples())
        assert run.finished == finished
        assert (run.cycles < run.machine.rose_at + 120) != finished
        assert run.read() == bytes([1, churn(256, 1)[1][0]])


def test_a_long_trace_comes_in_blocks(bench):
    bench.arm(Acquisition(samples_per_cycle=4))
    bench.write(b"\xff")
    sizes = [len(block) for block in bench.samples()]
    assert max(sizes) < 1 << 20 < sum(sizes) == 4 * bench.trigger_cycles()


def test_forks_are_independent_in_any_thread(bench):
    def record(n):
        return trace(bench, bytes([n + 1]), seed=n)

    with ThreadPoolExecutor(4) as pool:
        assert all(map(np.array_equal, pool.map(record, range(8)), map(record, range(8))))
    assert bench.peek(bench.image.symbols["table"].address, 64) == bytes(64)


def test_a_command_without_a_pulse_is_an_error(bench):
    with pytest.raises(NoTriggerError):
        trace(bench, b"\x00")


def test_a_trigger_left_high_ends_its_pulse_where_the_firmware_waits(bench):
    held = bench_for(compile_c(bench.image.chip.target, WORKER.replace("hal_trigger_low();", "")))
    assert 0 < len(trace(held)) - len(trace(bench)) < 200


def test_the_cycle_limit_counts_from_the_last_write(bench):
    limited = bench_for(bench.image, cycle_limit=30_000)
    for _ in range(10):
        limited.write(b"\x01")
        limited.read()
    with pytest.raises(BenchError, match=r"30,000 cycles was reached, at 0x\w+ in"):
        trace(limited, b"\xff")


def test_faults_name_the_function_and_the_line(board):
    source = "int main(void) {\n    for (;;)\n        *(volatile char *)0x1700 = 1;\n}\n"
    with pytest.raises(BenchError, match=r"write to 0x1700.* at 0x\w+ in main \(program.c:3\)"):
        bench_for(compile_c(board, source))


def test_the_stack_may_not_meet_the_data(board):
    source = """
    volatile char data[100];
    int dive(int n) { volatile char frame[40]; frame[0] = data[0]; return n ? dive(n - 1) + frame[0] : 0; }
    int main(void) { for (;;) {} }
    """
    bench = bench_for(compile_c(board, source))
    bench.call("dive", 10)
    assert 400 < bench.peak_stack() < 600
    with pytest.raises(BenchError, match=f"ends at {bench.image.stack_floor:#06x}, at .* in dive"):
        bench.call("dive", 1000)


def path_of(bench, **acquisition):
    bench = bench.fork()
    bench.arm(Acquisition(**acquisition))
    bench.write(b"\x01")
    return [np.concatenate(column) for column in zip(*bench.path(), strict=True)]


def test_the_path_gives_each_cycle_its_line_and_address(bench):
    instructions, data = path_of(bench)
    assert len(instructions) == len(trace(bench))
    table = bench.image.symbols["table"].address
    offsets = data[(data != NO_ADDRESS) & (data >= table) & (data < table + 64)] - table
    assert offsets.tolist() == [(n + step) % 64 for n in range(256) for step in (7, 0)]

    source = SourceMap(bench.image)
    line = next(n for n, text in enumerate(WORKER.split("\n"), 1) if "value * 5" in text)
    places = {source.locate(address)[1:] for address in set(instructions[data == table].tolist())}
    assert {(function, file.split("/")[-1], at) for function, file, at in places} == {
        ("churn", "program.c", line)
    }


@pytest.mark.parametrize(
    ("rate", "cycles"), [(1, slice(101, 203)), (4, slice(25, 51)), (1 / 8, slice(808, 1624))]
)
def test_the_path_covers_the_cycles_of_the_window(bench, rate, cycles):
    part = path_of(bench, window=Window(101, 203), samples_per_cycle=rate)
    assert np.array_equal(part, [column[cycles] for column in path_of(bench)])


def test_a_poke_in_mid_run_changes_the_result(bench):
    bench.write(b"\x01")
    start = bench.cycles
    bench.advance(2000)
    assert 2000 <= bench.cycles - start < 2006
    bench.poke(bench.image.symbols["table"].address, b"\x55" * 64)
    assert bench.read() != bytes([1, churn(256, 1)[1][0]])


def test_peek_and_poke_stay_within_memory(bench):
    end = bench.image.chip.ram.stop
    before = bench.peek(end - 1, 1)
    for attempt in (lambda: bench.poke(end - 1, b"\xaa\xaa"), lambda: bench.peek(-1, 1)):
        with pytest.raises(InputError):
            attempt()
    assert bench.peek(end - 1, 1) == before


def test_a_call_can_be_traced_and_leaves_the_firmware_running(bench):
    bench.arm(Acquisition())
    bench.begin_call("churn", 100, 9)
    samples = np.concatenate(list(bench.samples()))
    assert bench.end_call() == churn(100, 9)[0]
    assert len(samples) == bench.trigger_cycles()
    bench.write(b"\x00")
    assert bench.read() == bytes([0, churn(100, 9)[1][0]])


def test_a_call_passes_many_arguments_without_a_uart(board):
    names = [f"a{n}" for n in range(12)]
    source = f"""
    unsigned weigh(unsigned {", unsigned ".join(names)}) {{
        return {" + ".join(f"{2 * n + 1} * {name}" for n, name in enumerate(names))};
    }}
    volatile unsigned counter = 5;
    int main(void) {{ for (;;) counter++; }}
    """
    bench = SimulatorBench()
    bench.program(compile_c(board, source), stop_at="main")
    assert bench.peek(bench.image.symbols["counter"].address, 2) == b"\x05\x00"
    values = [1000 * n - 1 for n in range(12)]
    assert bench.call("weigh", *values) == sum((2 * n + 1) * v for n, v in enumerate(values)) % 65536
    with pytest.raises(InputError, match="no function 'counter'"):
        bench.call("counter")
    with pytest.raises(InputError, match="16 bits"):
        bench.call("weigh", 1 << 16)


@pytest.mark.parametrize(
    ("target", "text", "changed"),
    [
        ("cw308-xmega", "rjmp .-2; f: clr r17; ret", "r17"),
        ("cw308-xmega", "rjmp .-2; f: inc r1; ret", "r1"),
        ("cw308-msp430", "mov #0x2000, sp; 9: jmp 9b; f: clr r10; ret", "r10"),
        ("cw308-msp430", "mov #0x2000, sp; 9: jmp 9b; f: br @sp", "the stack pointer"),
    ],
)
def test_a_call_holds_the_function_to_the_convention(target, text, changed):
    with pytest.raises(BenchError, match=f"f breaks the calling convention: it changed {changed}$"):
        bench_for(assemble(target, text.replace(";", "\n"))).call("f")


def test_the_source_map_knows_assembly_labels_and_gaps():
    source = SourceMap(assemble("atmega128", "nop\nsecond: nop\nrjmp .-2"))
    assert str(source.locate(4)) == "0x0004 in second (program.s:5)"
    assert str(source.locate(0x100)) == "0x0100"


def test_the_source_map_names_a_function_that_follows_too_large_a_size():
    text = "first: nop\nsecond: nop\nnop\nrjmp .-2\n.size first, 4\n.size second, 6"
    assert SourceMap(assemble("atmega128", text)).locate(4).function == "second"


def test_a_bench_needs_an_image_and_arming(bench):
    with pytest.raises(BenchError, match="no image"):
        SimulatorBench().read()
    with pytest.raises(BenchError, match="not armed"):
        next(bench.samples())
