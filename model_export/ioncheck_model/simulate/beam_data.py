"""Beam data for the bundled scanning machine."""

DEMO_BEAM_DATA = """
# Made up to resemble a Mevion S250i: its spots in air have a sigma of 3.8 mm at full energy and
# about 29 mm at 33 MeV. The ranges follow the Bragg-Kleeman rule. Simulated, not for patients.
[beam_data]
kind = "nozzle_degraded"
energy_mev = [15, 230]
range_mm = [2.66, 333.2]
energy_spread_percent = 0.4
spot_sigma_mm = 3.8
protons_per_mu = 1
plates_offset_mm = 250
aperture_offset_mm = 50
snout_position_mm = 200
source_axis_distances_mm = [1820, 1820]
plan_spot_size_includes_shifter = false
pulse_length_us = 10
"""
