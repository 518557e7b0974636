"""The kinds of step that a config can name: every attack of the registry, and the tests."""

import operator
from functools import reduce
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, create_model

from leaklab.attacks.registry import ATTACKS
from leaklab.attacks.runs import Memo, attack, plot_attack
from leaklab.attacks.victim import Victim

from .inspection import AuditStep, ProfileStep
from .keys import CpaStep
from .leakage import TvlaStep
from .step import Finding, Step


class AttackStep(Step):
    def default_heading(self) -> str:
        return ATTACKS[self.kind].heading

    def run(self, victim: Victim, memo: Memo | None = None) -> Finding:
        found = attack(self.kind, victim, memo=memo, **self.model_dump(exclude={"kind", "name"}))
        return Finding.of(found, plot_attack(self.kind, found), ATTACKS[self.kind].unit)


def _step_of(name: str) -> type[AttackStep]:
    options: dict[str, Any] = {
        key: (each.kind, Field(each.default, **each.limits)) for key, each in ATTACKS[name].options.items()
    }
    options = {"kind": (Literal[name], ...), **options}
    return create_model(name, __base__=AttackStep, __module__=__name__, **options)


if TYPE_CHECKING:
    AnyStep = Step
else:
    _STEPS = [*map(_step_of, ATTACKS), CpaStep, TvlaStep, AuditStep, ProfileStep]
    AnyStep = Annotated[reduce(operator.or_, _STEPS), Field(discriminator="kind")]
