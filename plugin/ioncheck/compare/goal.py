"""Which DVH figure stands for a plan's quality."""

from typing import Self

from msgspec import Struct

from ioncheck.compare.prescription import MAX_DOSE_GY
from ioncheck.compare.result import StructureDose
from ioncheck.errors import IoncheckError

DEFAULT_FIGURE = "d98"
COVERAGE = ("d98", "d95", "v95")
FIGURES = (*COVERAGE, "d2", "mean")


class Goal(Struct, frozen=True, kw_only=True):
    target: str | None = None
    prescription_gy: float | None = None
    structure: str = ""  # empty for the target
    figure: str = DEFAULT_FIGURE
    is_target_volume: bool = False  # the structure is typed PTV, CTV, GTV or ITV

    @classmethod
    def parse(cls, quality: str, target: str | None, prescription_gy: float | None) -> Self:
        structure, _, figure = quality.rpartition(":")
        if (figure := figure.strip().lower()) not in FIGURES:
            raise IoncheckError(
                f"Quality {quality!r}: give one of {', '.join(FIGURES)}, alone for the target or "
                "after a structure, as in Cord:d2."
            )
        if prescription_gy is not None and not 0.01 <= prescription_gy <= MAX_DOSE_GY:
            raise IoncheckError(
                f"A prescription of {prescription_gy:g} Gy is not within 0.01 to {MAX_DOSE_GY} Gy."
            )
        return cls(
            target=target, prescription_gy=prescription_gy, structure=structure, figure=figure
        )

    @property
    def higher_is_better(self) -> bool:
        return self.figure in COVERAGE and (
            self.is_target_volume or self.structure in ("", self.target)
        )

    def score_percent(self, dose: StructureDose, reference_gy: float) -> float:
        if self.figure == "v95":
            return dose.v95_percent
        return round(100 * float(getattr(dose, f"{self.figure}_gy")) / reference_gy, 2)

    def axis(self, reference: str) -> str:
        unit = "its volume" if self.figure == "v95" else f"the {reference}"
        better = "higher" if self.higher_is_better else "lower"
        figure = f"{self.figure.capitalize()} of {self.structure or self.target}"
        return f"{figure}, % of {unit} ({better} is better)"
