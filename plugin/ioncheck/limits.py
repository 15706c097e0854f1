"""Size limits, all far above clinical use. Input past one is refused before the work is done."""

MAX_PLAN_BYTES = 128 * 2**20
MAX_DICOM_BYTES = 512 * 2**20  # of any other object, such as a dose
MAX_TABLE_BYTES = 512 * 2**20  # after decompression
MAX_SETTINGS_BYTES = 2**20
MAX_SPOTS_PER_BEAM = 1_000_000
MAX_PULSES_PER_BEAM = 2_000_000
MAX_PAINTINGS = 100
MAX_OUTLINE_POINTS = 10_000
MAX_POSITION_MM = 1_000
MAX_ENERGY_MEV = 1_000
MAX_DOSE_VOXELS = 100_000_000
