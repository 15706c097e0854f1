"""The PDF as a DICOM object in the plan's study, for systems that import no SR."""

import datetime
import io
import warnings

from pydicom import Dataset
from pydicom.uid import EncapsulatedPDFStorage, ExplicitVRLittleEndian, generate_uid

from ioncheck.plan import Plan
from ioncheck.report.check.evidence import evidence_of
from ioncheck.version import __version__


def encapsulated_pdf(plan: Plan, pdf: bytes) -> bytes:
    document, source, now = evidence_of(plan), Dataset(), datetime.datetime.now()
    # pydicom's warnings quote values such as the patient's name.
    with warnings.catch_warnings(action="ignore"):
        source.ReferencedSOPClassUID = document.SOPClassUID
        source.ReferencedSOPInstanceUID = document.SOPInstanceUID
        values = {
            "SpecificCharacterSet": "ISO_IR 192",
            "SOPClassUID": EncapsulatedPDFStorage,
            "SOPInstanceUID": generate_uid(),
            "SeriesInstanceUID": generate_uid(),
            "Modality": "DOC",
            "SeriesNumber": 9002,
            "SeriesDescription": "ioncheck report",
            "InstanceNumber": 1,
            "Manufacturer": "ioncheck",
            "SoftwareVersions": __version__,
            "ConversionType": "WSD",
            "ContentDate": f"{now:%Y%m%d}",
            "ContentTime": f"{now:%H%M%S}",
            "AcquisitionDateTime": "",
            "BurnedInAnnotation": "YES",
            "SourceInstanceSequence": [source],
            "DocumentTitle": "Ion plan check",
            "ConceptNameCodeSequence": [],
            "VerificationFlag": "UNVERIFIED",
            "MIMETypeOfEncapsulatedDocument": "application/pdf",
            "EncapsulatedDocument": pdf + b"\0" * (len(pdf) % 2),
            "EncapsulatedDocumentLength": len(pdf),
        }
        for keyword, value in values.items():
            setattr(document, keyword, value)
        document.ensure_file_meta()
        document.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        buffer = io.BytesIO()
        document.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()
