"""From traces and their inputs to a key, or to the reason why none is claimed."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from leaklab.traces import InputError, Progress, TraceSet, Window

from ...keys import aes
from ...keys.rank import RankCurve, curve_runs, key_rank, part_ranks
from ...leakage.reading import Traces, common_part, locate, model_in, opened, unmodelled_in
from .inputs import attacked_bytes, byte_rows, known_pair, true_bytes, varied_rows
from .models import CIPHERTEXTS, GUESSES, WEIGHT, Hypotheses, hypotheses_of
from .peaks import Peaks, peaks
from .result import CpaResult, KeyByte

FEWEST_TRACES = 10
LIKELY = 0.9  # for a key that nothing can confirm
_ALPHA = 1e-5  # that noise makes any byte seem to leak
_PROBED = 256  # inputs on which a model's predictions are compared with their own weight
_SAME = 0.999  # a correlation between predictions


def cpa(
    traces: Traces,
    model: str | Callable[..., ArrayLike] | Hypotheses = "aes-sbox",
    *,
    values: str | ArrayLike | None = None,
    key_bytes: Sequence[int] | None = None,
    truth: str | bytes | ArrayLike | None = None,
    curve: bool = True,
    window: Window | str | None = None,
    channel: str | None = None,
    progress: Progress | None = None,
) -> CpaResult:
    """Attack one key byte for each byte of the input, or those in `key_bytes`.

    `values` is the input: a field's name, or traces x bytes. `truth`, the key or the field that has it, only
    grades the result, with a rank and a `curve` over the number of traces.
    """
    predicts = model if isinstance(model, Hypotheses) else hypotheses_of(model)
    with opened([locate(traces)], channel) as (found,):
        inputs = byte_rows(found, values, predicts.fields)
        parts = attacked_bytes(inputs.shape[1], key_bytes, predicts)
        right = None if truth is None else true_bytes(found, truth, inputs.shape[1], parts, predicts)
        rows = varied_rows(found, inputs[:, parts])
        if len(rows) < FEWEST_TRACES:
            raise InputError(f"CPA needs at least {FEWEST_TRACES} traces, and this has {len(rows)}")
        columns = common_part(found.lengths[rows], window)
        runs = curve_runs(len(rows), FEWEST_TRACES) if curve and right is not None else {}
        total = (sum(size * len(each) for size, each in runs.items()) or len(rows)) * (
            columns.stop - columns.start
        )
        done = 0

        def read(samples: int) -> None:
            nonlocal done
            done += samples
            if progress:
                progress(done, total)

        def attack(run: slice) -> Peaks:
            return peaks(found, inputs, parts, predicts, rows[run], columns, read)

        samples = range(columns.start, columns.stop)
        result = _conclude(found, attack(slice(None)), parts, inputs[rows[:_PROBED]], predicts, samples)
        if right is None:
            return result
        scores = {size: [attack(run).scores for run in each] for size, each in list(runs.items())[:-1]}
    places = part_ranks(result.scores, right).tolist()
    return replace(
        result,
        key_bytes=[replace(each, rank=place) for each, place in zip(result.key_bytes, places, strict=True)],
        wrong=result.key is not None and result.key != _key(right, predicts),
        rank=key_rank(result.scores, right),
        curve=RankCurve.of(scores | {len(rows): [result.scores]}, right) if runs else None,
    )


def _key(guesses: NDArray[Any], model: Hypotheses) -> bytes:
    """Of a round key, only the whole leads back to the key."""
    guessed = guesses.astype(np.uint8).tobytes()
    return model.key_of(guessed) if len(guessed) == aes.BLOCK else guessed


def _conclude(
    traces: TraceSet,
    found: Peaks,
    parts: list[int],
    inputs: NDArray[np.uint8],
    model: Hypotheses,
    window: range,
) -> CpaResult:
    key_bytes = _best_guesses(found, parts, model, inputs, len(window))
    width = aes.BLOCK if model.is_aes else inputs.shape[1]
    best = _key(np.array([each.guess for each in key_bytes]), model)
    probability = float(np.prod([each.probability for each in key_bytes]))
    leaking = sum(each.leaks for each in key_bytes)
    pair = known_pair(traces) if parts == list(range(aes.BLOCK)) else None
    proved = pair and aes.proved_key(found.scores, *pair, model.key_of)
    last_round = model.fields == CIPHERTEXTS and len(parts) < aes.BLOCK
    if (
        pair
        and not (proved or model.is_aes)
        and (key := aes.proved_key(found.scores, *pair, aes.key_from_last_round))
    ):
        proved, last_round = aes.last_round_key(key), True
    if proved or (probability >= LIKELY and not (pair and model.is_aes)):
        reason = None
    elif probability >= LIKELY:
        reason = "every byte stands out, but as an AES-128 key they do not give the stored ciphertext"
    elif leaking:
        doubtful = [str(each.byte) for each in key_bytes if each.probability < LIKELY ** (1 / len(parts))]
        reason = f"these bytes are in doubt: {', '.join(doubtful)}"
    else:
        reason = "no guess stands out; try more traces, `align`, or another model"
    return CpaResult(
        key=None if reason else proved or best,
        confirmed=bool(proved),
        partial=len(parts) < width,
        last_round=last_round,
        not_aes=bool(pair and not proved),
        best_guess=best,
        probability=probability,
        reason=reason,
        leak=f"{leaking} of {width} key bytes show beyond chance" if leaking else None,
        key_bytes=key_bytes,
        power_model=model.name,
        source=traces.source,
        model=model_in([traces])[2],
        unmodelled=unmodelled_in([traces]),
        traces=found.traces,
        window=window,
        scores=found.scores,
        peaks=np.array([np.concatenate(blocks) for blocks in found.curves]),
    )


def _best_guesses(
    found: Peaks, parts: list[int], model: Hypotheses, inputs: NDArray[np.uint8], samples: int
) -> list[KeyByte]:
    scores = found.scores
    # Against "this byte leaks nowhere", a guess pays for its sample and, as in the BIC, for its slope.
    evidence = scores - np.log(GUESSES * samples * np.sqrt(found.traces))
    # A byte is as likely to leak as the others suggest, by the rule of succession.
    leaking = special.expit(special.logsumexp(evidence, axis=1))
    nowhere = -special.logit((1 + leaking.sum() - leaking) / (1 + len(parts)))
    odds = special.softmax(np.column_stack([evidence, nowhere]), axis=1)
    threshold = special.ndtri(_ALPHA / (2 * scores.size * samples)) ** 2 / 2
    guesses = scores.argmax(axis=1)
    telling = [_telling(model, inputs, byte, guess) for byte, guess in zip(parts, guesses, strict=True)]
    return [
        KeyByte(
            byte=byte,
            guess=int(guess),
            correlation=float(found.r[part, guess]),
            sample=int(found.sample[part, guess]),
            probability=float(odds[part, guess] * telling[part] + odds[part, -1] / GUESSES),
            leaks=bool(scores[part, guess] > threshold and telling[part]),
            rank=None,
        )
        for part, (byte, guess) in enumerate(zip(parts, guesses, strict=True))
    ]


def _telling(model: Hypotheses, inputs: NDArray[np.uint8], byte: int, guess: int) -> bool:
    """A guess that predicts the input's own weight fits any code that loads the input, whatever the key."""
    if model.predict:
        predicted, weight = model.predict(inputs, byte)[:, guess], WEIGHT[inputs[:, byte]]
    else:
        assert model.table is not None
        predicted, weight = model.table[guess], WEIGHT
    predicted, weight = predicted - predicted.mean(), weight - weight.mean()
    return bool(abs(predicted @ weight) <= _SAME * np.linalg.norm(predicted) * np.linalg.norm(weight))
