"""First-order TVLA over the whole core phase with more traces than a disk holds: none is stored.

python -m benchmarks.deep_tvla --target cw308-msp430 --plan key --traces 10000
"""

import argparse
from collections import defaultdict

import numpy as np

import leaklab
from leaklab.analysis.leakage.rule import Rule
from leaklab.analysis.statistics.moments import Moments
from leaklab.capture import Campaign, SimulatorBench, find_plan, run_trial, trace_of
from leaklab.capture.recording.annotations import path_of
from leaklab.capture.recording.parallel import ordered_map
from leaklab.firmware.sourcemap import SourceMap

ALPHA = 1e-5
BATCH = 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="cw308-xmega")
    parser.add_argument("--variant", default="hardened", help="one with a single cycle count")
    parser.add_argument("--plan", default="key")
    parser.add_argument("--bits", type=int, default=256)
    parser.add_argument("--traces", type=int, default=10_000)
    given = parser.parse_args()

    operation = leaklab.prepare(target=given.target, variant=given.variant, bits=given.bits, seed=1)
    campaign, bench = Campaign(operation, given.traces, find_plan(given.plan), seed=1), SimulatorBench()
    bench.program(operation.image)
    samples = run_trial(bench, campaign.trial(0)).cycles or 0
    path = np.concatenate(
        [block.instruction for block in path_of(bench, campaign.trial(0), campaign.acquisition(0))]
    )
    source_map = SourceMap(operation.image)
    print(f"{operation.spec}, plan {given.plan}, {samples:,} samples (simulated)")

    moments, rule = Moments(2, 2, samples), Rule(1, ALPHA / samples)
    traces = ordered_map(
        lambda index: trace_of(bench, campaign.trial(index), campaign.acquisition(index)),
        range(given.traces),
        bench.workers,
    )
    for first in range(0, given.traces, BATCH):
        indices = range(first, min(first + BATCH, given.traces))
        moments.update(np.stack([next(traces) for _ in indices]), np.array([*map(campaign.label, indices)]))
        if indices.stop not in (200, 1000, 3000, given.traces):
            continue
        judged = rule.judge(moments, 1.0, np.zeros(samples), np.full(samples, 1023.0))
        size, leaks = np.abs(judged.t[0]), np.flatnonzero(judged.leaks[0])
        threshold = judged.threshold[0, size.argmax()]
        print(f"{indices.stop:,} traces: largest |t| {size.max():.2f} ({threshold:.2f}), {len(leaks)} leak")
        functions = defaultdict(list)
        for sample in leaks.tolist():
            functions[source_map.locate(int(path[sample])).function].append(sample)
        for name, found in functions.items():
            print(f"  {name}: {len(found)} from sample {found[0]:,} to {found[-1]:,}", flush=True)


if __name__ == "__main__":
    main()
