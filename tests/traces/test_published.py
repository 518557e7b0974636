"""Files that instruments and other people wrote."""

import numpy as np
import pytest
import scipy.stats
import trsfile

from leaklab.traces import InputError, describe_traces, open_traces
from tests.traces.helpers import read_all

SHAPES = {  # traces, samples, channels
    "formats/lecroy/pulse.trc": (1, 502, 1),
    "formats/lecroy/issue_1.trc": (1, 100_002, 1),
    "formats/lecroy/pulse_sequence.trc": (20, 502, 1),
    "formats/trs/90x500xfloat.trs": (90, 500, 1),
    "formats/trs/sha1_*.trs": (100, 1485, 1),
    "formats/rigol/DS1054Z-A.csv": (1, 1200, 4),
    "formats/rigol/DS1102E-D.csv": (1, 600, 2),
    "formats/keysight/scope_0.csv": (1, 2000, 2),
    "formats/keysight/one-channel.bin": (1, 2000, 1),
    "formats/keysight/two-channels.bin": (1, 4000, 2),
    "formats/tektronix/waveform.h5": (1, 10_000, 1),
    "formats/picoscope/Wellenform.csv": (1, 7817, 1),
    "formats/tektronix/F0000CH2.CSV": (1, 2500, 1),
    "recordings/aes-cw-projects/Tutorial_B5.cwp": (50, 5000, 1),
    "recordings/aes-cw-projects/jittertime.cwp": (50, 5000, 1),
    "recordings/aes-ets/*.ets": (50, 3000, 1),
    "recordings/aes-xmega-zip/iv_full.zip": (500, 1300, 1),
    "recordings/kmac-opentitan/*_data": (50, 3200, 1),
    "recordings/p256-stm32/uecc_3_plain.npz": (30, 43_350, 1),
    "recordings/p256-stm32/uecc_6_plain.npz": (60, 3315, 1),
}


@pytest.mark.parametrize("pattern", SHAPES)
def test_shapes(shared, pattern):
    facts = describe_traces(next(shared.glob(pattern)))
    assert (facts["traces"], facts["samples"], len(facts["channels"])) == SHAPES[pattern]
    assert facts["source"] == "imported"


@pytest.mark.parametrize(
    ("name", "rate"),
    [("keysight/one-channel.bin", 2e6), ("keysight/two-channels.bin", 2e9), ("tektronix/waveform.h5", 1e8)],
)
def test_sample_rates(shared, name, rate):
    assert describe_traces(shared / "formats" / name)["sample_rate"] == rate


def test_a_lecroy_header_with_no_samples_is_refused(shared):
    with pytest.raises(InputError, match="cut short"):
        open_traces(shared / "formats/lecroy/header.trc")


def test_trs_equals_the_vendors_reader(shared):
    for path in (shared / "formats/trs").iterdir():
        with trsfile.open(str(path)) as theirs, open_traces(path) as ours:
            assert np.array_equal(ours.samples[:, :], [trace.samples for trace in theirs])
            assert ours.metadata["data"][7].tobytes() == theirs[7].parameters.serialize()


def test_the_scopes_mat_file_equals_the_extracted_trace(shared):
    folder = shared / "recordings/rsa-arduino"
    assert np.allclose(read_all(folder / "03-as-exported.mat", "Trace_3")[0], np.load(folder / "03.npy"))


def test_a_data_folder_gives_the_known_t(shared):
    with open_traces(shared / "recordings/kmac-opentitan") as traces:
        _, key, counts = np.unique(traces.metadata["key"], axis=0, return_inverse=True, return_counts=True)
        fixed, column = key.ravel() == counts.argmax(), traces.samples[:, 556:557][:, 0].astype(float)
    t = scipy.stats.ttest_ind(column[fixed], column[~fixed], equal_var=False).statistic
    assert t == pytest.approx(-2.7876, abs=1e-4)
