"""The private elements that ioncheck reads. docs/dicom.md describes them."""

from ioncheck.plan.elements import Private

IMPAC_RANGE_MM = Private(0x300B, "IMPAC", 0x04)
IMPAC_MODULATION_MM = Private(0x300B, "IMPAC", 0x0E)

APERTURE_CONTOUR_MM = Private(0x4001, "RAYSEARCHLABS 2.0", 0x56)
COLLIMATION_MODE = Private(0x4001, "RAYSEARCHLABS 2.0", 0x57)
CONVERTER_OUTPUT = Private(0x4001, "RAYSEARCHLABS 2.0", 0x64)
CONVERTER_VERSION = Private(0x4001, "RAYSEARCHLABS 2.0", 0x65)

# Written by the Eclipse script: the first on the plan, the others on each scattered beam.
LIVE_SOURCE = Private(0x3011, "IONCHECK 1", 0x01)
LIVE_OPTION = Private(0x3011, "IONCHECK 1", 0x10)
LIVE_RANGE_MM = Private(0x3011, "IONCHECK 1", 0x11)
LIVE_MODULATION_MM = Private(0x3011, "IONCHECK 1", 0x12)
