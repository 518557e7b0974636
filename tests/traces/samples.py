"""Small files in other people's formats, written as their own tools do."""

import struct

import numpy as np
import trsfile
from trsfile.parametermap import TraceParameterMap
from trsfile.traceparameter import ByteArrayParameter


def write_project(folder, name, segments, disabled=()):
    """A ChipWhisperer 6 project, with its spare row, backslashes, a stale .cfg file and pickled keys."""
    data = folder / f"{name}_data" / "traces"
    data.mkdir(parents=True)
    lines = ["[Trace Management]"]
    for number, traces in enumerate(segments):
        prefix = f"2024.01.01-10.00.00_{number}"
        np.save(data / f"{prefix}traces.npy", np.vstack([traces, 0 * traces[:1]]))
        np.save(data / f"{prefix}textin.npy", np.full((len(traces), 16), number, np.uint8))
        np.save(data / f"{prefix}keylist.npy", np.array([None] * len(traces)))
        config = f"[Trace Config]\nnumTraces = {len(traces)}\nprefix = {prefix}\nscopeSampleRate = 0\n"
        (data / f"config_{prefix}.cfg").write_text(config)
        lines.append(f"tracefile{number} = {name}_data\\traces\\config_{prefix}.cfg")
        lines.append(f"enabled{number} = {number not in disabled}")
    (data / "config_2023.01.01-10.00.00_0.cfg").write_text("[Trace Config]\nnumTraces = 9\nprefix = old\n")
    (folder / f"{name}.cwp").write_text("\r\n".join([*lines, "[ChipWhisperer]", "[[General Settings]]"]))
    return folder / f"{name}.cwp"


def write_trs(path, traces, with_data=True):
    with trsfile.trs_open(str(path), "w", headers={trsfile.Header.SCALE_X: 1e-6}) as file:
        for index, samples in enumerate(traces):
            parameters = TraceParameterMap()
            if with_data:
                parameters["INPUT"] = ByteArrayParameter([index, 200])
            file.append(trsfile.Trace(trsfile.SampleCoding.SHORT, samples, parameters))
    return path


def write_trc(path, codes, order="<", prefix=b"#9000000000"):
    """Gain 0.5, offset 2, 1 GS/s, with user text and trigger times before the samples."""
    descriptor, times = bytearray(b"WAVEDESC".ljust(346, b"\0")), bytes(16 * len(codes))
    blocks = (346, 5, 0, len(times), 0, 0, codes.nbytes)
    struct.pack_into(f"{order}2H7I", descriptor, 32, codes.itemsize - 1, order == "<", *blocks)
    struct.pack_into(f"{order}I24xI8x2f12xf16xc", descriptor, 116, codes.size, len(codes), 0.5, 2, 1e-9, b"V")
    samples = codes.astype(codes.dtype.newbyteorder(order)).tobytes()
    path.write_bytes(prefix + descriptor + b"hello" + times + samples)
    return path


def write_bin(path, channels, version="10", kinds=(1,)):
    """Keysight's, at 1 MS/s. Segments take turns among the channels, and each further buffer is negated."""
    wide, body, count = "Q" if version == "03" else "I", bytearray(), 0
    for number, rows in enumerate(zip(*channels.values(), strict=True), 1):
        for label, row in zip(channels, rows, strict=True):
            texts = (b"", b"", b"DSO-X:CN1", label.encode())
            numbers = (144, 1, len(kinds), len(row), 1, 0, 0, 1e-6, 0, 2, 1)
            body += struct.pack("<5If3d2I16s16s24s16sdI4x", *numbers, *texts, number / 2, number)
            for sign, kind in zip((1, -1), kinds, strict=False):
                header = struct.Struct(f"<IHH{wide}")
                body += header.pack(header.size, kind, 4, 4 * len(row)) + (sign * row).astype("<f4").tobytes()
            count += 1
    path.write_bytes(b"AG" + version.encode() + struct.pack(f"<{wide}I", len(body), count) + body)
    return path
