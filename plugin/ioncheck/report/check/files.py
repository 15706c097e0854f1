"""The report files of one plan. Each format's libraries are loaded when it is asked for."""

import contextlib
import re
import traceback
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from ioncheck.check import Checked, CheckResult, PlanResult
from ioncheck.errors import IoncheckError
from ioncheck.files import write_whole
from ioncheck.machine import Machines
from ioncheck.plan.headers import is_dicom, read_header


def file_stem(uid: str, sha256: str) -> str:
    """Two files with one UID differ in their hash. File names and labels may name the patient."""
    return f"{re.sub(r'[^0-9.]', '', uid)[:64].strip('.') or 'plan'}-{sha256[:12]}"


def explain(error: Exception, path: Path) -> str:
    """An unforeseen error is named by its kind and place, as its text may quote patient data."""
    if isinstance(error, IoncheckError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)[-1:]
    place = "".join(f" at {Path(frame.filename).name}:{frame.lineno}" for frame in frames)
    return f"{path}: ioncheck failed with {type(error).__name__}{place}. Please report this."


def write_reports(checked: Checked, machines: Machines, out: Path, *, pdf: bool) -> PlanResult:
    """The result with the reports that were written, and as its error those that were not."""
    from ioncheck.report.check.content import report_content
    from ioncheck.report.check.html import plan_page
    from ioncheck.report.check.sr import structured_report

    plan, written, errors = checked.plan, [], []

    @contextlib.contextmanager
    def attempt() -> Iterator[None]:
        try:
            yield
        except Exception as error:  # no report is worth the plan's numbers
            errors.append(explain(error, plan.path))

    def write(suffix: str, content: bytes | str) -> None:
        with attempt():
            path = out / f"{file_stem(plan.uid, plan.sha256)}.{suffix}"
            if path.is_file() and is_dicom(path) and read_header(path):
                raise IoncheckError(f"{path}: a report would overwrite this input. Rename it.")
            written.append(str(write_whole(path, content)))

    def outcome() -> PlanResult:
        error = " ".join(dict.fromkeys(errors)) or None
        return replace(checked.result, reports=list(written), error=error)

    with attempt():
        write("dcm", structured_report(plan, checked.result))
    with attempt():
        content = report_content(checked, machines)
        write("html", plan_page(content))
        if pdf:
            from ioncheck.report.check.encapsulated import encapsulated_pdf
            from ioncheck.report.check.pdf import plan_pdf

            document = plan_pdf(content)
            write("pdf", document)
            write("pdf.dcm", encapsulated_pdf(plan, document))
    write("json", CheckResult(plans=[outcome()]).to_json())
    return outcome()
