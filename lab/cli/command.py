"""What every subcommand shares: `--json`, `--debug`, progress, and the exit status."""

import functools
import inspect
import json
import logging
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, is_dataclass
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from leaklab.capture import BenchError
from leaklab.firmware import SpecError, ToolchainError
from leaklab.traces import InputError, Selection, guarding_inputs, json_value

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

    from leaklab.traces import Progress


class Status(IntEnum):
    DONE = 0
    LEAK = 1
    BAD_INPUT = 2
    INCONCLUSIVE = 3
    FAILURE = 4
    INTERRUPTED = 130


VERDICT_STATUS = {"pass": Status.DONE, "leak": Status.LEAK, "inconclusive": Status.INCONCLUSIVE}

F = TypeVar("F", bound=Callable[..., Any])

Options = Mapping[str, tuple[Any, Any]]  # by name, each with its annotation and its default
_FLAGS = {
    "as_json": (
        Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.")],
        False,
    ),
    "debug": (Annotated[bool, typer.Option("--debug", help="Show the traceback of an error.")], False),
}

# Every command that has --channel gets these too.
_TEXT_OPTIONS: dict[str, tuple[Any, Any]] = {
    "delimiter": (
        Annotated[str | None, typer.Option(help="In text, what parts the cells: such as ';', tab or space.")],
        None,
    ),
    "skip_rows": (Annotated[int, typer.Option(help="In text, how many lines at the top to pass over.")], 0),
}

# Any file that is read is guarded from then on. These are guarded from the start, before any long work.
_INPUTS = ("file", "random", "labels", "training", "attacked", "truth", "key", "firmware")

_PATH_ERRORS = (FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError, PermissionError)


@dataclass(frozen=True)
class Outcome:
    data: dict[str, Any]  # printed with --json; paths may stay paths
    text: "RenderableType"  # printed without it; strings are never read as markup
    status: Status = Status.DONE


def console(stderr: bool = False) -> "Console":
    from rich.console import Console

    terminal = Console(stderr=stderr).is_terminal
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=None if terminal else 160)


def say(message: str) -> None:
    """A message for the person at the terminal, on standard error."""
    typer.echo(message, err=True)


def unmodelled_lines(unmodelled: Iterable[str]) -> list[str]:
    return [f"Not modelled: {each}." for each in unmodelled]


@contextmanager
def progress_bar(description: str) -> Iterator["Progress"]:
    """Yield a function that takes (done, total) and draws a bar on standard error."""
    from rich import progress

    screen = console(stderr=True)
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    bar = progress.Progress(*columns, console=screen, transient=screen.is_terminal, redirect_stdout=False)
    task = bar.add_task(description, total=None)

    def report(done: float, total: float) -> None:
        bar.start()  # at the first report, so that refused input draws nothing
        bar.update(task, completed=done, total=total)

    try:
        yield report
    finally:
        if bar.live.is_started:
            bar.stop()


class _Sayer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        say(prefix + record.getMessage())


@contextmanager
def _saying_the_log() -> Iterator[None]:
    """Warnings always; news of progress only where there is no terminal to draw a bar on."""
    log, handler = logging.getLogger("leaklab"), _Sayer()
    level, log.propagate = log.level, False
    log.setLevel(logging.WARNING if sys.stderr.isatty() else logging.INFO)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = True


def _is_group(parameter: inspect.Parameter) -> bool:
    return is_dataclass(parameter.annotation)


def _options_of(each: inspect.Parameter) -> Iterable[inspect.Parameter]:
    return inspect.signature(each.annotation).parameters.values() if _is_group(each) else [each]


def _call(function: Callable[..., Outcome], arguments: dict[str, Any]) -> Outcome:
    """Before any long work, guard the inputs and check where the plot goes."""
    inputs = (path for name in _INPUTS if isinstance(path := arguments.get(name), Path))
    with guarding_inputs(*inputs):
        delimiter, skip_rows = arguments.pop("delimiter", None), arguments.pop("skip_rows", 0)
        if delimiter is not None or skip_rows:
            arguments["channel"] = Selection(arguments["channel"], delimiter, skip_rows)
        if arguments.get("plot"):
            from leaklab.analysis.plots.canvas import check_figure_path

            check_figure_path(arguments["plot"], arguments["force"])
        for name, parameter in inspect.signature(function).parameters.items():
            if _is_group(parameter):
                group = {each.name: arguments.pop(each.name) for each in _options_of(parameter)}
                arguments[name] = parameter.annotation(**group)
        return function(**arguments)


def _explain(error: BaseException) -> tuple[str, Status]:
    if isinstance(error, KeyboardInterrupt):
        return "interrupted", Status.INTERRUPTED

    if isinstance(error, InputError | SpecError):
        return str(error), Status.BAD_INPUT
    if isinstance(error, _PATH_ERRORS):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error), Status.BAD_INPUT
    if isinstance(error, BenchError | ToolchainError | OSError):
        return str(error), Status.FAILURE
    return f"leaklab itself failed ({type(error).__name__}: {error}); --debug shows where", Status.FAILURE


def with_parameters(function: F, own: Iterable[inspect.Parameter], added: Options) -> F:
    """Set the signature that Typer reads: `own`, and then those `added`."""
    parameters = [
        *(each.replace(kind=each.KEYWORD_ONLY) for each in own),
        *(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
            for name, (annotation, default) in added.items()
        ),
    ]
    function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    function.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return function


def command(function: Callable[..., Outcome]) -> Callable[..., None]:
    """Turn a function that returns an Outcome into a subcommand.

    A parameter whose type is a dataclass stands for that class's fields, each of which is an option.
    """

    @functools.wraps(function)
    def run(*, as_json: bool, debug: bool, **arguments: Any) -> None:
        try:
            with _saying_the_log():
                outcome = _call(function, arguments)
            document = json.dumps(outcome.data, default=json_value, allow_nan=False)
        except (Exception, KeyboardInterrupt) as error:
            message, status = _explain(error)
            message = ". ".join([message, *getattr(error, "__notes__", ())])
            if debug:
                traceback.print_exc()
            say(f"error: {message}")
            if as_json:
                typer.echo(json.dumps({"error": message, "status": status}))
            raise typer.Exit(status) from None
        if as_json or isinstance(outcome.text, str):
            typer.echo(document if as_json else outcome.text)
        else:
            console().print(outcome.text)
        raise typer.Exit(outcome.status)

    own = inspect.signature(function).parameters
    options = (each for parameter in own.values() for each in _options_of(parameter))
    return with_parameters(run, options, _TEXT_OPTIONS | _FLAGS if "channel" in own else _FLAGS)
