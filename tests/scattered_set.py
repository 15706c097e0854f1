"""A clinical plan whose MU can only come from its verification plan's RT Dose."""

import functools

from helpers import save
from ioncheck_model.simulate.scattering_plans import (
    ScatteredField,
    clinical_plan,
    phantom_dose,
    verification_plan,
)

FIELD = ScatteredField(option=5, range_cm=15.8, modulation_cm=9.0, dose_gy=1.05, mu=95.7)


@functools.cache
def _datasets():
    clinical = clinical_plan("Clinical", "demo-s250", [FIELD])
    verification = verification_plan("QA", "demo-s250", [FIELD], clinical)
    del verification.FractionGroupSequence[0].ReferencedBeamSequence[0].BeamDose
    dose = phantom_dose(verification, 1, FIELD)
    return {"clinical": clinical, "verification": verification, "dose": dose}


def write_scattered_set(folder):
    return {name: save(dataset, folder / f"{name}.dcm") for name, dataset in _datasets().items()}
