"""Time that passes only when the host sleeps or uses USB, so that seconds on a board cost nothing."""

import datetime
import math
import sys
import time
from types import SimpleNamespace

import pytest


class Clock:
    def __init__(self):
        self.now = 0.0
        self.limit = math.inf  # for a test of a wait that might never end
        self.on_sleep = []

    def advance(self, seconds):
        self.now += seconds
        if self.now > self.limit:
            self.limit += 10  # for tidying up
            pytest.fail("a wait has no bound")

    def sleep(self, seconds):
        self.advance(seconds)
        for callback in self.on_sleep:
            callback()

    def install(self, monkeypatch):
        def read():
            return self.now

        def today():
            return datetime.datetime(2000, 1, 1) + datetime.timedelta(seconds=self.now)

        fakes = {
            time: SimpleNamespace(sleep=self.sleep, monotonic=read, time=read, perf_counter=read),
            datetime: SimpleNamespace(datetime=SimpleNamespace(now=today)),
        }
        for name, module in list(sys.modules.items()):
            if name.startswith(("chipwhisperer", "leaklab.capture.hardware")):
                for real, fake in fakes.items():
                    if vars(module).get(real.__name__) is real:
                        monkeypatch.setattr(module, real.__name__, fake)
