"""The `[room]` table of machine.toml. The template explains each key; none has a default."""

from typing import Annotated

from msgspec import Meta

from ioncheck.machine.section import NotNegative, Section

Speed = Annotated[float, Meta(ge=0.01, le=360)]
Angle = Annotated[float, Meta(ge=-360, le=720)]


class RoomSettings(Section, frozen=True, kw_only=True):
    gantry_deg_per_s: Speed | None = None
    gantry_range_deg: tuple[Angle, Angle] | None = None
    couch_deg_per_s: Speed | None = None
    couch_range_deg: tuple[Angle, Angle] | None = None
    moves_together: bool | None = None
    isocentre_shift_s: NotNegative | None = None
    between_beams_s: NotNegative | None = None
    breath_rest_s: NotNegative | None = None
    setup_s: Annotated[float, Meta(ge=1, le=86_400)] | None = None
    treatment_day_h: Annotated[float, Meta(gt=0, le=24)] | None = None

    def __post_init__(self) -> None:
        for key in ("gantry_range_deg", "couch_range_deg"):
            if (limits := getattr(self, key)) and limits[0] > limits[1]:
                raise ValueError(f"{key} must go from low to high, as in [-5, 185]")
