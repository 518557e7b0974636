"""The cause of a leak in words: which values met, where, from which lines, and what usually mends it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from leaklab.audit.places import Place
from leaklab.capture.simulator import FEATURES, WIRES, PowerModel
from leaklab.capture.simulator.power import Model

from .origins import SELECTS, Origin, Story
from .wires import Answer, Drive

Kind = Literal["meeting", "value", "address", "moment", "branch"]

_MOST_WIRES = 3  # that are named beside the strongest

_ORDINALS = ("first", "second", "third", "fourth")

_REGISTER = "write the second to another register, or load a fresh random value into this one between them"
_BANK = (
    "keep the two at addresses of different parity, or read an unrelated byte of the same parity and the "
    "same 4 KB block between them; a read from another bank does not clear this one"
)
_ALU = "put an ALU instruction on unrelated values between them, or pass them as different operands"
_CONSTANT_TIME = (
    "use instructions whose time does not follow their operands, such as shifts and short products"
)
# For two shares that meet, by how the wire's name begins.
_APART = {
    ("register_", "alu_", "load_", "pointer_"): _REGISTER,
    (
        "product_",
    ): "overwrite the product's registers with an unrelated value between the two multiplications",
    ("bank_", "lane_"): _BANK,
    ("cell_",): "store the second elsewhere, or store a fresh random value there between them",
    ("read_latch_",): "load an unrelated value between them; other instructions leave the latch as it is",
    ("write_latch_",): "store an unrelated value between them; other instructions leave the latch as it is",
    ("word_",): "access an unrelated word between them, and keep the shares in different words",
    ("data_edges",): "put a nop between them, and load only into registers that hold no share",
    ("data_", "address_"): "load or store an unrelated value between them",
    ("port_",): "put an instruction between them whose register fields select unrelated registers",
    ("operand_", "result_"): _ALU,
    ("shifter_",): "shift an unrelated value between them",
    ("factor_",): "multiply unrelated values between them",
}
_REMEDIES: dict[Kind, str] = {
    "meeting": "use the same wire for an unrelated value between them",
    "value": "mask or blind the value before it gets here; one that is public may be waived",
    "address": "use the same addresses in every run, and select with a mask; or mask the index and the table",
    "moment": "use one share more; keeping the shares further apart only makes an attacker combine samples",
    "branch": "compute both sides and select with a mask, or run the loop a fixed number of times",
}


@dataclass(frozen=True)
class Value:
    place: Place | None  # of the instruction that it came from; None if before the trigger, or long ago
    action: str | None  # what that instruction does with it
    source: "Value | None" = None  # where it was first in a register, if that was earlier

    def __str__(self) -> str:
        if self.place is None:
            return "a value left by earlier code"
        return f"the value that {mention(self.place)} {self.action}"

    def to_json(self) -> dict[str, Any]:
        place = asdict(self.place) if self.place else {}
        return {**place, "action": self.action, "copy_of": self.source and self.source.to_json()}


@dataclass(frozen=True)
class Cause:
    kind: Kind
    explanation: str
    remedy: str
    order: int = 1
    feature: str | None = None  # of the model
    holder: str | None = None  # the bus, bank or register
    values: tuple[Value, ...] = ()  # in the order in which they came
    also: tuple[str, ...] = ()  # other holders on which it shows in the same cycle
    fitted: bool | None = None  # the feature's weight was measured, and not assumed

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"values": [each.to_json() for each in self.values], "also": list(self.also)}


def mention(place: Place) -> str:
    source = place.source.rpartition("/")[2]
    return f"`{place.instruction}` at {source}" if place.instruction else source


def branch_cause(place: Place, ways: str, only_in_time: bool = False) -> Cause:
    remedy = _CONSTANT_TIME if only_in_time else _REMEDIES["branch"]
    return Cause("branch", f"The runs part at {mention(place)}{ways}.", remedy)


def addresses_first(answer: Answer) -> Answer:
    """Whatever is read from an address that differs will differ too."""
    return sorted(answer, key=lambda term: _kind(term[0], len(term)) != "address")


def sole_source(drive: Drive, story: Story) -> Origin | None:
    """Where the value came from, if one of the two leaks by itself and the other does not."""
    if drive.before.leaks == drive.after.leaks:
        return None
    origin = story.before if drive.before.leaks else story.after
    return origin.source if origin and origin.action == SELECTS and origin.source else origin


def data_cause(
    terms: Sequence[Sequence[tuple[Drive, Story]]], model: Model, describe: Callable[[int], Place]
) -> Cause:
    """Each term has as many drives as the leak's order. The strongest is first."""

    def value(origin: Origin | None) -> Value:
        if origin is None:
            return Value(None, None)
        return Value(describe(origin.instruction), origin.action, origin.source and value(origin.source))

    (drive, story), order = terms[0][0], len(terms[0])
    feature, holder, kind = FEATURES[drive.feature], _holder(drive, story), _kind(drive, order)
    shown = {each: _shown(*each, value) for each in terms[0]}
    values = tuple(each for some in dict.fromkeys(map(tuple, shown.values())) for each in some)
    driver = mention(describe(story.driver.instruction))
    text = _together(shown, order) if order > 1 else _alone(kind, drive, story, values, driver)
    sentences = [f"{text[0].upper()}{text[1:]}."]
    if story.is_old_destination and drive.after.varies:
        sentences.append(f"The load, {driver}, first puts its destination's old value there.")
    names = ["It"] if len(values) == 1 else [f"The {each}" for each in _ORDINALS]
    sentences += [
        f"{name} is a copy of {each.source}."
        for name, each in zip(names, values, strict=False)
        if each.source
    ]
    others = dict.fromkeys(_holder(*term[0]) for term in terms if order == 1)
    if also := tuple(each for each in others if each != holder)[:_MOST_WIRES]:
        sentences.append(f"That cycle also leaks through {', '.join(also)}.")
    fitted = isinstance(model, PowerModel) and any(model.weights.fitted.get(feature, ()))
    if model.is_fitted and not fitted:
        sentences.append("The model assumes this effect; no recording has shown it.")
    apart = (advice for names, advice in _APART.items() if kind == "meeting" and feature.startswith(names))
    return Cause(
        kind, " ".join(sentences), next(apart, _REMEDIES[kind]), order, feature, holder, values, also, fitted
    )


def _alone(kind: Kind, drive: Drive, story: Story, values: Sequence[Value], driver: str) -> str:
    where, leaking = _on(drive, story), (drive.before.leaks, drive.after.leaks)
    if kind == "address":
        place = values[0 if leaking == (True, False) else -1].place
        user = mention(place) if place else "earlier code"
        return f"the address that {user} uses differs between the classes, and shows {where}"
    if len(values) == 1:
        replaced = (
            ""
            if drive.after.varies or FEATURES[drive.feature].endswith("_edges")
            else f" when {driver} replaces it"
        )
        return f"{values[0]} differs between the classes, and its bits show {where}{replaced}"
    which = {
        (False, False): "neither differs between the classes, but their distance does",
        (True, False): "the first differs between the classes by itself",
        (False, True): "the second differs between the classes by itself",
        (True, True): "each differs between the classes by itself",
    }
    return f"{values[0]} meets {values[1]}, {where}; {which[leaking]}"


def _together(shown: Mapping[tuple[Drive, Story], Sequence[Value]], order: int) -> str:
    parts = [f"{' against '.join(map(str, values))}, {_on(*each)}," for each, values in shown.items()]
    if len(set(map(tuple, shown.values()))) == 1:
        return f"{parts[0]} differs between the classes in its spread: a leak of order {order}"
    return f"{' and '.join(parts)} show in one sample, and together they leak at order {order}"


def _kind(drive: Drive, order: int) -> Kind:
    if order > 1:
        return "moment"
    if drive.before.varies and drive.after.varies and not (drive.before.leaks or drive.after.leaks):
        return "meeting"
    return "address" if "address" in FEATURES[drive.feature] else "value"


def _shown(drive: Drive, story: Story, value: Callable[[Origin | None], Value]) -> list[Value]:
    """Against a constant, a distance shows the other value alone."""
    sides = ((drive.before, story.before), (drive.after, story.after))
    return [value(origin) for side, origin in sides if side.varies]


def _holder(drive: Drive, story: Story) -> str:
    place = WIRES[FEATURES[drive.feature]].place
    if place.startswith("the "):
        return place
    if place == "RAM cell":
        return f"the RAM cell at {story.cell}" if story.slot is not None else f"a RAM cell in {story.cell}"
    if story.slot is None:
        return f"{'an' if place.startswith('SRAM') else 'a'} {place} that the data choose"
    if place == "register":
        return f"register {story.register}"
    return f"{place} {story.slot} ({'odd' if story.slot % 2 else 'even'} addresses)"


def _on(drive: Drive, story: Story) -> str:
    holder = _holder(drive, story)
    is_line = any(word in holder for word in ("bus", "port", "lane", "line", "puts", "output"))
    return f"{'on' if is_line else 'in'} {holder}"
