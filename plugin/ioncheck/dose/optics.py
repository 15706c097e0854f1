"""One energy layer on its way through the nozzle, the air gap and the water.

Heights are gantry z: 0 at the isocentre, and positive towards the source.
"""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from ioncheck.arrays import Floats
from ioncheck.dose.bragg import bragg_curve, range_spread_mm, scattering_mm2
from ioncheck.errors import NotCheckable
from ioncheck.machine.beam_data import BeamData
from ioncheck.plan import Beam, Layer

FWHM_PER_SIGMA = 2.3548
SPOT_FWHM_MM = (1.0, 250.0)


class Slab(Struct, frozen=True):
    """Plates or a range shifter."""

    entering_mm: float  # residual range
    leaving_mm: float
    exit_height_mm: float
    power: Floats  # for x and y, relative to water

    def covariance_mm2(self, first_mm: Floats, second_mm: Floats) -> Floats:
        """Between planes at these heights, shape (2, planes); none for a plane upstream of it."""
        past_mm = self.exit_height_mm - first_mm, self.exit_height_mm - second_mm
        covariance_mm2 = scattering_mm2(self.entering_mm, self.leaving_mm, *past_mm)
        return np.outer(self.power, covariance_mm2 * (np.minimum(*past_mm) >= 0))


class Optics(Struct, frozen=True, kw_only=True, eq=False):
    depth_mm: Floats
    depth_dose: Floats  # laterally integrated, for one unit of meterset
    range_mm: float  # in the water, after plates and shifter
    surface_mm: float  # height of the water's surface, which is the isocentre's depth
    aperture_height_mm: float
    source_mm: Floats  # for x and y
    unscattered_mm2: Floats  # for x and y
    slabs: tuple[Slab, ...]

    def in_air_mm2(self, first_mm: Floats, second_mm: Floats) -> Floats:
        """The covariance of a proton's positions at two heights, shape (2, planes)."""
        covariance_mm2 = np.outer(self.unscattered_mm2, np.ones(first_mm.size))
        for slab in self.slabs:
            covariance_mm2 += slab.covariance_mm2(first_mm, second_mm)
        return covariance_mm2

    def sigma_mm(self, depth_mm: Floats) -> Floats:
        """The untrimmed spot in the water, shape (2, depths)."""
        height_mm = self.surface_mm - depth_mm
        in_water_mm2 = scattering_mm2(self.range_mm, self.range_mm - depth_mm, 0.0, 0.0)
        return np.sqrt(self.in_air_mm2(height_mm, height_mm) + in_water_mm2)

    def aperture_sigma_mm(self) -> Floats:
        height_mm = np.array([self.aperture_height_mm])
        return np.sqrt(self.in_air_mm2(height_mm, height_mm)[:, 0])

    def correlation(self, depth_mm: Floats) -> Floats:
        """Between a proton's position at the aperture and at each depth, shape (2, depths)."""
        aperture_mm = np.full(depth_mm.size, self.aperture_height_mm)
        covariance_mm2 = self.in_air_mm2(aperture_mm, self.surface_mm - depth_mm)
        return covariance_mm2 / self.sigma_mm(depth_mm) / self.aperture_sigma_mm()[:, None]

    def magnification(self, height_mm: Floats) -> Floats:
        """Of positions on the isocentre plane, shape (2, heights)."""
        return 1 - height_mm / self.source_mm[:, None]


def ranges_mm(beam: Beam, data: BeamData) -> Floats:
    """Each layer's range in the water."""
    left_mm = np.array(
        [
            _at(data, data.range_mm, layer.energy_mev) - _shifter_mm(beam, layer, data)
            for layer in beam.layers
        ]
    )
    if left_mm.min() <= 0:
        energy_mev = beam.layers[left_mm.argmin()].energy_mev
        raise NotCheckable(f"The layer of {energy_mev:g} MeV stops inside the range shifter.")
    return left_mm


def layer_optics(beam: Beam, layer: Layer, data: BeamData, surface_mm: float) -> Optics:
    nominal_mm = _at(data, data.range_mm, layer.energy_mev)
    source_mev = data.energy_mev[-1] if data.kind == "nozzle_degraded" else layer.energy_mev
    full_mm = _at(data, data.range_mm, source_mev)
    range_mm = nominal_mm - _shifter_mm(beam, layer, data)

    spread_mm = range_spread_mm(full_mm, _at(data, data.energy_spread_percent, source_mev))
    depth_mm, dose = bragg_curve(full_mm, spread_mm, data.tail_fraction)
    pullback_mm = full_mm - range_mm
    water_mm = depth_mm[depth_mm <= depth_mm[-1] - pullback_mm]
    # A meterset in particles needs no conversion.
    protons = (
        1.0 if beam.meterset_unit == "NP" else _at(data, data.protons_per_mu, layer.energy_mev)
    )

    # The water stands in for a patient, so the nozzle cannot be inside it.
    snout_mm = max(_snout_mm(layer, data), surface_mm)
    plastic = np.full(2, data.plastic_scattering)
    slabs = [
        Slab(full_mm, nominal_mm, snout_mm + data.plates_offset_mm, plastic),
        Slab(nominal_mm, range_mm, snout_mm + data.shifter_offset_mm, plastic),
    ]
    unscattered_mm2 = np.full(2, _at(data, data.spot_sigma_mm, source_mev) ** 2)
    if layer.spot_fwhm_mm is not None:
        # Scale whatever the plan's size covers, so that it is met in air at the isocentre.
        covered = 2 if range_mm < nominal_mm and _includes_shifter(data) else 1
        isocentre = np.zeros(1)
        added_mm2 = sum(slab.covariance_mm2(isocentre, isocentre)[:, 0] for slab in slabs[:covered])
        scale = _stated_sigma_mm(layer.spot_fwhm_mm) ** 2 / (unscattered_mm2 + added_mm2)
        unscattered_mm2 *= scale
        slabs[:covered] = [replace(slab, power=plastic * scale) for slab in slabs[:covered]]
    return Optics(
        depth_mm=water_mm,
        depth_dose=protons * np.interp(water_mm + pullback_mm, depth_mm, dose),
        range_mm=range_mm,
        surface_mm=surface_mm,
        aperture_height_mm=snout_mm + data.aperture_offset_mm,
        source_mm=_source_mm(beam, data, snout_mm + data.aperture_offset_mm),
        unscattered_mm2=unscattered_mm2,
        slabs=tuple(slabs),
    )


def _at(data: BeamData, values: float | tuple[float, ...], energy_mev: float) -> float:
    """A power law between neighbouring energies, which is how range depends on energy."""
    low_mev, high_mev = data.energy_mev[0], data.energy_mev[-1]
    if not low_mev <= energy_mev <= high_mev:
        raise NotCheckable(
            f"{energy_mev:g} MeV is outside the beam data, {low_mev:g} to {high_mev:g} MeV."
        )
    if not isinstance(values, tuple):
        return values
    logs = np.log(np.maximum(values, 1e-9))
    return float(np.exp(np.interp(np.log(energy_mev), np.log(data.energy_mev), logs)))


def _shifter_mm(beam: Beam, layer: Layer, data: BeamData) -> float:
    if layer.range_shifter_wet_mm is not None:
        if layer.range_shifter_wet_mm < 0:
            raise NotCheckable("The range shifter's water-equivalent thickness is negative.")
        return layer.range_shifter_wet_mm
    if len(beam.range_shifters) != 1 or beam.range_shifters[0] not in data.range_shifters_mm:
        raise NotCheckable(
            f"The plan gives no thickness for range shifter {', '.join(beam.range_shifters)}. "
            "For a single one, give --range-shifter-mm, or list it in range_shifters_mm of "
            "machine.toml."
        )
    return data.range_shifters_mm[beam.range_shifters[0]]


def _includes_shifter(data: BeamData) -> bool:
    if data.plan_spot_size_includes_shifter is None:
        raise NotCheckable(
            "The beam has a range shifter. Set plan_spot_size_includes_shifter in machine.toml."
        )
    return data.plan_spot_size_includes_shifter


def _stated_sigma_mm(fwhm_mm: tuple[float, float]) -> Floats:
    low_mm, high_mm = SPOT_FWHM_MM
    if not low_mm <= min(fwhm_mm) <= max(fwhm_mm) <= high_mm:
        raise NotCheckable(
            f"Scanning Spot Size is {fwhm_mm[0]:g} by {fwhm_mm[1]:g} mm; "
            f"{low_mm:g} to {high_mm:g} mm are allowed."
        )
    return np.divide(fwhm_mm, FWHM_PER_SIGMA)


def _snout_mm(layer: Layer, data: BeamData) -> float:
    stated_mm = layer.snout_position_mm
    if (snout_mm := data.snout_position_mm if stated_mm is None else stated_mm) is None:
        raise NotCheckable(
            "The plan states no Snout Position. Set snout_position_mm in machine.toml."
        )
    return snout_mm


def _source_mm(beam: Beam, data: BeamData, aperture_height_mm: float) -> Floats:
    source_mm = beam.source_axis_distances_mm or data.source_axis_distances_mm
    if source_mm is None:
        raise NotCheckable(
            "The plan states no Virtual Source-Axis Distances. "
            "Set source_axis_distances_mm in machine.toml."
        )
    if len(source_mm) != 2 or min(source_mm) <= aperture_height_mm:
        raise NotCheckable("Virtual Source-Axis Distances must be two, and both beyond the snout.")
    return np.array(source_mm)
