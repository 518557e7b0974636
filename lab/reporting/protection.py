"""The figure of cost against protection."""

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from leaklab.analysis.plots.canvas import BLUE, canvas

from ..experiments.results import Results


def plot_protection(results: Results) -> Figure:
    """For each chip and job: a bar of cycles for each variant, beside the checks that it withstood."""
    groups = list(dict.fromkeys(row.operation.title[:2] for row in results.rows))
    tallest = len(results.rows) / len(groups)
    figure, panels = canvas(
        "Cost against protection", results.source, len(groups), 2, height=1.1 + 0.28 * tallest
    )
    for (job, target), cost, held in zip(groups, panels[::2], panels[1::2], strict=True):
        rows = [row for row in results.rows if row.operation.title[:2] == (job, target)]
        places = range(len(rows))
        bars = cost.barh(places, [row.cost.cycles for row in rows], color=BLUE)
        cost.bar_label(bars, [f"{row.cost.cycles / rows[0].cost.cycles:.2f}x" for row in rows], padding=3)
        cost.set_yticks(places, [row.operation.title.label for row in rows])
        cost.set(title=f"{job} on {target}", xlabel="cycles", ylim=(len(rows) - 0.5, -0.5))
        cost.xaxis.set_major_formatter(EngFormatter())
        cost.margins(x=0.15)

        outcomes = [[found.result for found in row.findings.values()] for row in rows]
        counts = [(each.count("held"), len(each) - each.count("open")) for each in outcomes]
        held.barh(places, [total for _, total in counts], color="#f3d3bd")
        bars = held.barh(places, [count for count, _ in counts], color="#009e73")
        held.bar_label(bars, [f"{count} of {total}" for count, total in counts], padding=3)
        held.set(
            yticks=[],
            xlabel="attacks and tests withstood, of those that gave an answer",
            ylim=cost.get_ylim(),
        )
        held.xaxis.set_major_locator(MaxNLocator(integer=True))
        held.margins(x=0.15)
    return figure
