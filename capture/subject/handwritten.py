"""A user's own class as a subject: all it needs is `image`, `describe` and `trial`."""

from dataclasses import dataclass
from typing import Any

from leaklab.firmware import Image

from .base import Subject
from .function_window import narrowed
from .phases import Span
from .plans import Plan
from .trial import Trial


@dataclass(frozen=True)
class _Handwritten(Subject[Any]):
    given: Any

    @property
    def image(self) -> Image:
        image: Image = self.given.image
        return image

    def describe(self, secrets: bool = False) -> dict[str, Any]:
        return dict(self.given.describe(secrets=secrets))

    def trial(self, plan: Plan, span: Span, seed: int, index: int) -> Trial:
        return narrowed(self.given.trial(plan, span, seed, index), span, self.image)


def as_subject(given: Any) -> Subject[Any]:
    if isinstance(given, _Handwritten) or (isinstance(given, Subject) and given.draw_order):
        return given
    return _Handwritten(given)
