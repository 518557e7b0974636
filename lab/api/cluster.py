"""Running jobs on a Dask cluster. Jobs and results travel as Dask sends them, so use only one you trust."""

import hashlib
import os
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leaklab import analysis
from leaklab.capture import Bench, BenchError, Campaign, capture
from leaklab.traces import InputError

if TYPE_CHECKING:
    from leaklab.analysis import TvlaResult

PATIENCE = 30.0  # seconds to wait for the scheduler, or for a worker when there is none

_SAMPLED_BYTES = 1 << 16


def _fingerprint(path: Path) -> tuple[int, bytes] | None:
    """Enough of a file to tell it from another of the same name."""
    if not path.is_file():
        return (0, b"") if path.is_dir() else None
    size = path.stat().st_size
    with path.open("rb") as file:
        offsets = range(0, size, max(size // 8, _SAMPLED_BYTES))
        parts = (os.pread(file.fileno(), _SAMPLED_BYTES, offset) for offset in offsets)
        return size, hashlib.sha256(b"".join(parts)).digest()


def _work(function: Callable[[Any], Any], job: Any, version: str, files: dict[Path, object]) -> Any:
    """Runs on a worker, which must have the same leaklab and the same files to give the same result."""
    if (own := metadata.version("leaklab")) != version:
        raise BenchError(f"a worker has leaklab {own}, and this machine {version}; install the same on all")
    for path, fingerprint in files.items():
        if _fingerprint(path) != fingerprint:
            raise InputError(f"a worker does not see this machine's {path}; put it on storage that all share")
    return function(job)


@dataclass(frozen=True)
class Cluster:
    client: Any  # a `distributed.Client`
    files: Sequence[Path] = ()  # that the jobs open

    def map(self, function: Callable[[Any], Any], jobs: Iterable[Any]) -> Generator[Any, None, None]:
        """Results in order, working only a little ahead. Dask runs a lost worker's jobs again elsewhere."""
        version, files = metadata.version("leaklab"), {path: _fingerprint(path) for path in self.files}
        ahead = 2 * max(1, sum(self.client.nthreads().values()))
        pending: deque[Any] = deque()
        try:
            for job in jobs:
                pending.append(self.client.submit(_work, function, job, version, files, pure=False))
                if len(pending) >= ahead:
                    yield self._result(pending.popleft())
            while pending:
                yield self._result(pending.popleft())
        finally:
            for future in pending:
                future.release()

    def _result(self, future: Any) -> Any:

        from distributed import KilledWorker

        seen = time.monotonic()
        while True:
            try:
                return future.result(timeout=1)
            except TimeoutError:
                if future.status == "error" and isinstance(future.exception(), TimeoutError):
                    raise future.exception() from None  # the job's own, and not the wait's
                if self.client.nthreads():
                    seen = time.monotonic()
                elif time.monotonic() - seen > PATIENCE:
                    raise BenchError("the cluster has no workers; start some with `dask worker`") from None
            except (KilledWorker, CancelledError) as error:
                raise BenchError(f"the cluster lost a job for good: {error}") from None


@contextmanager
def connect(address: "str | Cluster | None") -> Iterator[Cluster | None]:
    """The cluster whose scheduler is at `address`, such as tcp://HOST:8786; a Cluster or None as it is."""
    if not isinstance(address, str):
        yield address
        return
    try:
        from distributed import Client
    except ImportError:
        raise BenchError("--cluster needs Dask; in a checkout, run pip install '.[cluster]'") from None
    try:
        if not address.strip():
            raise ValueError("it is empty")  # Dask would start a cluster of its own
        client = Client(address, timeout=PATIENCE, set_as_default=False)
    except ValueError as error:
        raise InputError(
            f"{address!r} is not a scheduler's address, such as tcp://HOST:8786: {error}"
        ) from None
    except OSError as error:
        raise BenchError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        yield Cluster(client)


def capture_on(
    cluster: "str | Cluster | None", campaign: Campaign, bench: Bench, out: Path, **how: Any
) -> None:
    with connect(cluster) as workers:
        capture(campaign, bench, out, map=workers.map if workers else None, **how)


def tvla_on_cluster(
    cluster: "str | Cluster",
    file: Path | str,
    labels: Any = None,
    *,
    random: Path | str | None = None,
    **settings: Any,
) -> "TvlaResult":
    """`leaklab.analysis.tvla` on files that all workers can read under the same path."""
    files = [Path(each).resolve() for each in (file, random) if each is not None]
    with connect(cluster) as workers:
        assert workers is not None
        spread = replace(workers, files=files).map
        return analysis.tvla(
            files[0], labels, random=files[1] if random else None, threads=1, map=spread, **settings
        )
