"""The report files of a comparison."""

from pathlib import Path

from msgspec.structs import replace

from ioncheck.check.timelines import BeamTimeline
from ioncheck.compare import Comparison
from ioncheck.compare.plans import Compared
from ioncheck.files import sha256, write_whole
from ioncheck.report.comparison import plots
from ioncheck.report.comparison.tables import keys, notes, tables
from ioncheck.report.page import TEMPLATES, render_page
from ioncheck.report.text import inert_cell


def write_comparison(compared: Compared, out: Path) -> Comparison:
    """Files are named by their content: one comparison never replaces another."""
    comparison, key = compared.result, keys(compared.result)
    json = comparison.to_json()
    stem = f"comparison-{sha256(json.encode())[:12]}"
    written = [
        write_whole(out / f"{stem}.json", json),
        write_whole(out / f"{stem}.html", comparison_page(comparison)),
    ]
    written += [
        write_whole(out / f"{stem}-{key[name]}-beam-{order.beam}.csv", _order_csv(order))
        for name, orders in compared.orders.items()
        for order in orders
    ]
    return replace(comparison, reports=list(map(str, written)))


def comparison_page(comparison: Comparison) -> str:
    key = keys(comparison)
    timed = [row for row in comparison.plans if row.time_s is not None]
    dosed = [row for row in comparison.plans if row.quality]
    scored = [row for row in dosed if row.quality and row.quality.non_dominated is not None]
    sources = (beam.provenance for row in comparison.plans for beam in row.beams)
    return render_page(
        TEMPLATES / "comparison.html",
        simulated=comparison.simulated,
        plans=[row for row in comparison.plans if row.variant is None],
        key=key,
        tables=tables(comparison),
        notes=notes(comparison),
        times=timed and plots.time_plot(timed, key),
        trade_off=scored and plots.trade_off_plot(scored, key, comparison.quality_axis or ""),
        dvhs=dosed and plots.dvh_plot(dosed, key),
        max_bars=plots.MAX_BARS if len(timed) > plots.MAX_BARS else None,
        max_panels=plots.MAX_PANELS,
        sources={source.card_sha256: source for source in sources if source}.values(),
    )


def _order_csv(order: BeamTimeline) -> str:
    table = order.to_dataframe().assign(plan_uid=str(inert_cell(order.plan_uid)))
    return table.to_csv(index=False, lineterminator="\n")
