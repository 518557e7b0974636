"""The figure for a profiled attack: its points of interest, and how clearly each segment was read."""

from matplotlib.figure import Figure

from ..attacks.profiled.exponent import ProfiledResult
from ..attacks.profiled.points import CRITERIA
from ..attacks.profiled.segments import TemplateResult
from .canvas import GREY, RED, canvas
from .exponent import draw_leads, recovery_canvas


def plot_template(result: TemplateResult | ProfiledResult) -> Figure:
    if isinstance(result, ProfiledResult):
        (figure, (merit, leads)), unit = recovery_canvas(result), "digit, from the top"
    else:
        outcome = "segments read" if result.works else "no better than chance"
        figure, (merit, leads) = canvas(f"The template attack: {outcome}", result.source, rows=2)
        unit = "segment"
    points = result.points
    merit.plot(points.merit, color=GREY, linewidth=0.8)
    merit.plot(points.samples, points.merit[points.samples], ".", color=RED, label="points of interest")
    merit.set(
        xlabel="sample of a segment",
        ylabel=CRITERIA[points.criterion],
        title="Where the classes differ in training",
    )
    merit.set(xlim=(0, len(points.merit)), ylim=(0, 1.25 * points.merit.max() or 1))
    merit.legend(loc="upper left")
    draw_leads(leads, result.scores, unit)
    return figure
