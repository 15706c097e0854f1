"""The report files of one plan."""

import re
from pathlib import Path

from ioncheck.check import Checked, CheckResult
from ioncheck.files import write_whole
from ioncheck.plan import Plan


def report_stem(plan: Plan) -> str:
    """Two files with one UID differ in their hash. File names and labels may name the patient."""
    return f"{re.sub(r'[^0-9.]', '', plan.uid)[:64].strip('.')}-{plan.sha256[:12]}"


def write_reports(checked: Checked, out: Path) -> list[Path]:
    from ioncheck.report.sr import structured_report

    plan, result = checked.plan, checked.result
    contents: dict[str, bytes | str] = {
        "json": CheckResult(plans=[result]).to_json(),
        "dcm": structured_report(plan, result),
    }
    stem = report_stem(plan)
    return [write_whole(out / f"{stem}.{suffix}", content) for suffix, content in contents.items()]
