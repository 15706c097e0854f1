"""What every DICOM object that the dose commands write has in common."""

import datetime
import io

from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import ImplicitVRLittleEndian, generate_uid

from ioncheck.version import __version__

NOT_FOR_TREATMENT = "NOT FOR TREATMENT"
_OF_THE_ORIGINAL = (
    *("DigitalSignaturesSequence", "MACParametersSequence", "InstanceCreatorUID", "SeriesDate"),
    *("SeriesTime", "DeviceSerialNumber", "DateOfLastCalibration", "TimeOfLastCalibration"),
)


def reference(sop_class_uid: str, sop_instance_uid: str) -> Dataset:
    item = Dataset()
    item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = sop_class_uid, sop_instance_uid
    return item


def as_new_instance(dataset: Dataset, series_uid: str, description: str) -> bytes:
    """Give a copy its own identity, and encode it."""
    now = datetime.datetime.now()
    # The planning system's checksums and signatures would vouch for content that has changed.
    for tag in [tag for tag in list(dataset.keys()) if tag.is_private]:
        del dataset[tag]
    for keyword in _OF_THE_ORIGINAL:
        dataset.pop(keyword, None)
    dataset.SOPInstanceUID, dataset.SeriesInstanceUID = generate_uid(), series_uid
    dataset.InstanceCreationDate, dataset.InstanceCreationTime = f"{now:%Y%m%d}", f"{now:%H%M%S}"
    dataset.SeriesDescription = f"{NOT_FOR_TREATMENT}: {description}"
    dataset.Manufacturer = dataset.ManufacturerModelName = "ioncheck"
    dataset.SoftwareVersions = __version__
    dataset.file_meta = FileMetaDataset()
    # Explicit lengths cannot hold a spot map of more than 64 kB.
    dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    buffer = io.BytesIO()
    dataset.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()
