"""Draws the training and prediction ratios of docs/benchmarks.md into docs/speed.svg."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"
PANELS = {"Training": "seconds (test loss)", "Prediction and SHAP": "milliseconds"}
LEFT_OUT = ("save", "load", "interactions")


def ratios(page, first_heading):
    """The first and last cells of the table with this first heading, from the worst ratio up."""
    table = page.partition(f"| {first_heading} |")[2].partition("\n\n")[0]
    rows = re.findall(r"^\| (.*?) \|.*\| ([\d.]+)[^|]*\|$", table, re.MULTILINE)
    return sorted((float(ratio), name) for name, ratio in rows if not name.endswith(LEFT_OUT))


def main():
    page = (DOCS / "benchmarks.md").read_text("utf-8")
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "rboost", "font.size": 8})
    figure, panels = plt.subplots(1, len(PANELS), figsize=(11, 7.5), layout="constrained")
    for axes, (title, heading) in zip(panels, PANELS.items(), strict=True):
        values, names = zip(*ratios(page, heading), strict=True)
        colours = ["tab:blue" if value >= 2 else "tab:orange" for value in values]
        bars = axes.barh(names, [value - 1 for value in values], left=1, color=colours)
        axes.bar_label(bars, [f"{value:.2f}" for value in values], padding=2)
        axes.set(title=title, xscale="log", xlim=(min(1, 0.7 * min(values)), 1.6 * max(values)))
        axes.set_xlabel("times as fast as the fastest peer (orange: under 2)")
        ticks = [tick for tick in (1, 1.5, 2, 3, 5, 10, 20) if tick < 1.6 * max(values)]
        axes.set_xticks(ticks, map(str, ticks))
        axes.minorticks_off()
        axes.margins(y=0.01)
        axes.invert_yaxis()
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
