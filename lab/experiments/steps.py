"""The kinds of step that a config can name: every attack of the registry, and the tests."""

import operator
from functools import reduce
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, create_model

from leaklab.attacks.registry import ATTACKS
from leaklab.attacks.runs import Memo, attack, plot_attack
from leaklab.attacks.victim import Victim

from .inspection import AuditStep, ProfileStep
from .leakage import TvlaStep
from .step import Finding, Step

_HEADLINES = {"recovered": "secret recovered", "leaks": "leaks in part"}


class AttackStep(Step):
    def default_heading(self) -> str:
        return ATTACKS[self.kind].heading

    def run(self, victim: Victim, memo: Memo | None = None) -> Finding:
        found = attack(self.kind, victim, memo=memo, **self.model_dump(exclude={"kind", "name"}))
        details = found.to_json()
        return Finding(
            found.verdict,
            _HEADLINES.get(found.verdict, "wrong exponent" if found.wrong else found.verdict),
            f"{found.summary()} {found.conclusion()}",
            details.get("traces", 1),
            details,
            plot_attack(self.kind, found),
            ATTACKS[self.kind].unit,
            grounds=found.grounds,
        )


def _step_of(name: str) -> type[AttackStep]:
    options: dict[str, Any] = {
        key: (each.kind, Field(each.default, **each.limits)) for key, each in ATTACKS[name].options.items()
    }
    options = {"kind": (Literal[name], ...), **options}
    return create_model(name, __base__=AttackStep, __module__=__name__, **options)


if TYPE_CHECKING:
    AnyStep = Step
else:
    _STEPS = [*map(_step_of, ATTACKS), TvlaStep, AuditStep, ProfileStep]
    AnyStep = Annotated[reduce(operator.or_, _STEPS), Field(discriminator="kind")]
