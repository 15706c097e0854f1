"""`ioncheck-model timing`: a folder of logs to a machine folder and its report."""

from pathlib import Path

from msgspec import Struct
from msgspec.structs import asdict

from ioncheck.errors import IoncheckError
from ioncheck.files import pretty_json, sha256
from ioncheck.machine.registry import PathArgument
from ioncheck.report.page import render_page
from ioncheck.timing import TimingCard
from ioncheck.timing.card import FOREST
from ioncheck.timing.estimate import spell_setting
from ioncheck_model.folder import install_model, is_marked_simulated, settings_for
from ioncheck_model.timing.attribution import Attribution
from ioncheck_model.timing.pairs import pair_with_plans
from ioncheck_model.timing.plots import attribution_plots, commissioning_plots
from ioncheck_model.timing.sources import LeftOut, gather_logs
from ioncheck_model.timing.training import Options, RecipeName, train

TEMPLATE = Path(__file__).parent / "templates" / "report.html"


class Commissioned(Struct, frozen=True, kw_only=True):
    card: TimingCard
    left_out: list[LeftOut]
    unpaired: list[str]  # why some deliveries had no plan to calibrate with
    previous: Path | None  # where the model before this one is kept


def commission_timing(
    logs: PathArgument,
    *,
    name: str,
    out: PathArgument,
    plans: PathArgument | None = None,
    columns: PathArgument | None = None,
    recipe: RecipeName = "default",
    search: int = 0,
    simulated: bool = False,
    seed: int = 0,
) -> Commissioned:
    """Fit, validate and export a timing model into the machine folder `out`."""
    if search and recipe != "paper":
        raise IoncheckError("--search belongs to --recipe paper.")
    source, folder = Path(logs), Path(out)
    settings = settings_for(folder, name)
    gathered = gather_logs(source, settings, Path(columns) if columns else None)
    pairs, unpaired = pair_with_plans(gathered.deliveries, Path(plans)) if plans else ([], [])
    simulated = simulated or is_marked_simulated(source)
    options = Options(recipe=recipe, search=search, simulated=simulated, seed=seed)
    trained = train(gathered, pairs, settings, options)

    card = trained.card
    attribution = Attribution.of(trained.onnx, card)
    report = render_page(
        TEMPLATE,
        simulated=simulated,
        name=settings.name,
        card=card,
        card_sha256=sha256(pretty_json(card)),
        figures=card.validation,
        model_mb=len(trained.onnx) / 1e6,
        unpaired=unpaired,
        interruption_s=settings.timing.interruption_s,
        sequencer=[
            (
                key,
                spell_setting(key, value),
                "machine.toml"
                if key in settings.sequencer
                else ("default", "learned")[key in card.learned],
            )
            for key, value in asdict(card.sequencer).items()
        ],
        attribution=attribution,
        plots=commissioning_plots(trained) | attribution_plots(attribution),
    )
    previous = install_model(folder, name, "timing", card, {FOREST: trained.onnx}, report)
    return Commissioned(card=card, left_out=gathered.left_out, unpaired=unpaired, previous=previous)
