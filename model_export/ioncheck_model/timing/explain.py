"""`ioncheck-model explain`: a saved model, over its training sample or over one planned beam."""

from pathlib import Path

import numpy as np
from msgspec import Struct

from ioncheck.check.timelines import beam_timeline, chosen_beams
from ioncheck.errors import IoncheckError
from ioncheck.files import write_whole
from ioncheck.machine import Machines, Provenance
from ioncheck.machine.registry import PathArgument
from ioncheck.plan import read_plan
from ioncheck.report.page import render_page
from ioncheck.timing import TimingCard
from ioncheck.timing.card import FOREST
from ioncheck.timing.features import Steps, feature_matrix
from ioncheck_model.folder import open_machine
from ioncheck_model.timing.attribution import Attribution
from ioncheck_model.timing.plots import attribution_plots
from ioncheck_model.timing.rows import sample_by_band

TEMPLATE = Path(__file__).parent / "templates" / "explanation.html"
BEAM_STEPS = 1000


class Explanation(Struct, frozen=True, kw_only=True):
    """Mean absolute SHAP values over pulses, in `unit`."""

    subject: str
    reasons: list[str]
    unit: str
    trees: str
    by_feature: dict[str, float]
    by_group: dict[str, float]
    by_band: dict[str, dict[str, float]]
    provenance: Provenance


def explain_timing(
    machine: PathArgument,
    *,
    plan: PathArgument | None = None,
    beam: int | None = None,
    out: PathArgument | None = None,
) -> Explanation:
    """With `out`, a folder, also write the page with the plots."""
    opened = open_machine(machine)
    model = opened.model("timing", TimingCard)
    subject, sample = "a sample of the training pulses", None
    reasons = [finding.reason for finding in model.findings()]
    if plan is not None:
        read = read_plan(plan)
        chosen, *others = chosen_beams(read, beam)
        if others and beam is None:
            raise IoncheckError(f"{read.path}: it has several beams. Choose one with --beam.")
        timed = beam_timeline(read, chosen, Machines((opened,), opened))
        steps = Steps(timed.timeline.pulses)
        pulses = np.bincount(steps.of_pulse).astype(float)
        rows, weight = sample_by_band(timed.timeline.wait_ms[steps.rows], pulses, BEAM_STEPS, 0)
        sample = feature_matrix(steps, model.card.features)[rows], weight
        subject = f"beam {chosen.number} of plan {read.uid}, {timed.timeline.time_s:.1f} s"
        reasons = timed.reasons
    elif beam is not None:
        raise IoncheckError("--beam needs --plan.")

    attribution = Attribution.of(model.onnx(FOREST), model.card, sample)
    explanation = Explanation(
        subject=subject,
        reasons=reasons,
        trees=attribution.trees,
        unit=attribution.unit,
        by_feature=attribution.by_feature(),
        by_group=attribution.by_group(),
        by_band=attribution.by_band(),
        provenance=model.provenance(),
    )
    if out is not None:
        page = render_page(
            TEMPLATE,
            simulated=model.card.simulated,
            explanation=explanation,
            attribution=attribution,
            plots=attribution_plots(attribution),
        )
        write_whole(page_path(Path(out)), page)
    return explanation


def page_path(out: Path) -> Path:
    return out if out.suffix.lower() == ".html" else out / "explanation.html"
