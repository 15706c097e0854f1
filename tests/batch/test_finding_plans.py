import io
import json
import os
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid

from helpers import ioncheck, save, small_plan
from ioncheck import check_plans
from ioncheck.check.discover import link
from ioncheck.plan.headers import Header, Holds, read_header
from ioncheck_model.simulate.plans import dicom_bytes, item

PLAN_CLASS = uid.RTIonPlanStorage.encode()


def encoded(syntax, *, part_10=True):
    plan, buffer = small_plan(), io.BytesIO()
    if part_10:
        plan.ensure_file_meta()
        plan.file_meta.TransferSyntaxUID = syntax
    plan.save_as(
        buffer,
        implicit_vr=syntax.is_implicit_VR,
        little_endian=syntax.is_little_endian,
        enforce_file_format=part_10,
    )
    return buffer.getvalue()


def json_with_its_class_last():
    elements = small_plan().to_json_dict() | {"300A0004": {"vr": "ST", "Value": ["x" * 50_000]}}
    return json.dumps(dict(sorted(elements.items(), reverse=True)), indent=1).encode("utf-8-sig")


def with_the_class_in(meta):
    return dicom_bytes(small_plan()).replace(PLAN_CLASS, meta.encode().ljust(29, b"\0"), 1)


FORMS = {
    "implicit": lambda: encoded(uid.ImplicitVRLittleEndian),
    "big endian": lambda: encoded(uid.ExplicitVRBigEndian),
    "deflated": lambda: encoded(uid.DeflatedExplicitVRLittleEndian),
    "no preamble": lambda: encoded(uid.ImplicitVRLittleEndian, part_10=False),
    "space-padded": lambda: dicom_bytes(small_plan()).replace(
        PLAN_CLASS + b"\0", PLAN_CLASS + b" "
    ),
    "another class in the file meta": lambda: with_the_class_in(uid.RTPlanStorage),
    "large JSON": json_with_its_class_last,
}


@pytest.mark.parametrize("form", FORMS)
def test_a_plan_is_found_in_any_form_and_under_any_name(form, tmp_path):
    (tmp_path / "a" / "b").mkdir(parents=True)
    (tmp_path / "a" / "b" / ".IM0001").write_bytes(FORMS[form]())
    (plan,) = check_plans(tmp_path).plans
    assert (plan.error, plan.uid, plan.beams[0].spots) == (None, small_plan().SOPInstanceUID, 18)


def test_images_reports_and_other_files_are_passed_over(tmp_path):
    plan = small_plan()
    plan.RTPlanLabel, plan.IonBeamSequence[0].BeamName = "00080016", uid.RTIonPlanStorage
    save(plan, tmp_path / "plan")
    refers = [item(ReferencedSOPClassUID=uid.RTIonPlanStorage, ReferencedSOPInstanceUID="1.2")]
    for number, sop_class in enumerate((uid.CTImageStorage, uid.RTPlanStorage, uid.RTDoseStorage)):
        other = item(SOPClassUID=sop_class, SOPInstanceUID="1.3", ReferencedRTPlanSequence=refers)
        save(other, tmp_path / f"{number}.dcm")
    (tmp_path / "notes.txt").write_text(f"about {uid.RTIonPlanStorage}")
    (tmp_path / "._plan.dcm").write_bytes(b"\0\5\26\7")
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "loop").symlink_to(tmp_path)
    for _ in range(2):  # the second time among its own reports
        ran = ioncheck("check", tmp_path, "--out", tmp_path, "--csv", tmp_path / "t.csv", "--json")
        assert [(p["file"], p["error"]) for p in ran.json["plans"]] == [(f"{tmp_path}/plan", None)]


def test_a_linked_folder_is_searched_and_a_dead_link_reported(tmp_path):
    save(small_plan(), tmp_path / "elsewhere" / "plan")
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "in" / "b").symlink_to(tmp_path / "gone")
    found, dead = check_plans(tmp_path / "in").plans
    assert found.beams
    assert "cannot be read" in dead.error


def test_a_plan_cut_off_anywhere_is_still_taken_for_a_plan(tmp_path):
    content, path = dicom_bytes(small_plan()), tmp_path / "plan"
    for length in range(132, 700):
        path.write_bytes(content[:length])
        header = read_header(path)
        assert header is not None and header.holds is Holds.PLAN, length


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.DCM", b""), ("a.dcm", b"text"), ("a", b'{"00080005": {"vr"'), ("a", b'[{"00080016":{}}]')],
)
def test_what_may_have_been_a_plan_is_reported(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    ran = ioncheck("check", tmp_path)
    assert ran.code == 2
    assert f"{tmp_path / name}: " in ran.err


@given(st.integers())
def test_companions_follow_from_references_in_any_order(seed):
    headers = [
        Header("clinical", Holds.PLAN, "1"),
        Header("verification", Holds.PLAN, "2", ("1",)),
        Header("its dose", Holds.DOSE, "3", ("2",)),
        Header("another", Holds.PLAN, "4"),
        Header("stray dose", Holds.DOSE, "5", ("9",)),
    ]
    random.Random(seed).shuffle(headers)
    assert {job.path: {h.path for h in job.companions} for job in link(headers)} == {
        "clinical": {"verification", "its dose"},
        "verification": {"clinical", "its dose"},
        "another": set(),
    }
