"""What the user knows and the plan does not say."""

from collections.abc import Mapping

from msgspec import Struct, field


class Given(Struct, frozen=True, kw_only=True):
    """For scattered beams, by beam number."""

    dose_gy: Mapping[int, float] = field(default_factory=dict)
    measured_output_cgy_per_mu: Mapping[int, float] = field(default_factory=dict)
    geometry_confirmed: bool = False  # the verification plans are in the measurement geometry

    @property
    def beam_numbers(self) -> set[int]:
        return {*self.dose_gy, *self.measured_output_cgy_per_mu}
