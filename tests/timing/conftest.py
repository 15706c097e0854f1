import pytest

from helpers import save, small_plan
from ioncheck import read_plan


@pytest.fixture(scope="session")
def beam_of(tmp_path_factory):
    """Layers to a beam, through a real DICOM file; `edit` may change the beam's item first."""
    path = tmp_path_factory.mktemp("plans") / "plan.dcm"

    def make(*layers, edit=lambda item: None, **options):
        dataset = small_plan(*layers, **options)
        edit(dataset.IonBeamSequence[0])
        return read_plan(save(dataset, path)).beams[0]

    return make
