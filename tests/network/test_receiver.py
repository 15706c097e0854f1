import contextlib
import io
import itertools
import json
import re
import socket
import subprocess
import sys

import pytest
from pydicom import dcmread, uid
from pynetdicom import AE, evt

from helpers import dicom_errors, grid_layer, installed, ioncheck, save, small_plan
from ioncheck import check_plans
from ioncheck.network import Archive, Receiver, Tls, receiver, send_reports
from scattered_set import write_scattered_set


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    for name in ("PAUSE_S", "FIRST_RETRY_S", "LAST_RETRY_S"):
        monkeypatch.setattr(receiver, name, 0.05)


def dcmtk(program, port, *arguments, caller="TPS", called="IONCHECK"):
    command = [installed(program), "-aet", caller, "-aec", called, "-ta", "10"]
    options = ["-R", "-v"] if program == "storescu" else []
    return subprocess.run(
        [*command, *options, "127.0.0.1", str(port), *arguments], capture_output=True, text=True
    )


def listening(folder, **settings):
    return Receiver(folder=folder, allow=["TPS"], port=0, **settings).listening()


@contextlib.contextmanager
def serving(folder, *options):
    command = [sys.executable, "-m", "ioncheck", "serve", "--allow", "TPS", "--port", "0"]
    with subprocess.Popen(
        [*command, "--out", folder, *options], stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process, re.search(r"listens on 127\.0\.0\.1:(\d+)", process.stderr.readline())[1]
        finally:
            process.kill()


@contextlib.contextmanager
def stand_in_archive(answer=lambda: 0, context=None):
    """It takes SRs only, and gives its address and what it has stored."""
    stored, entity = [], AE("ARCHIVE")
    entity.add_supported_context(uid.ComprehensiveSRStorage)

    def on_store(event):
        if not (status := answer()):
            stored.append(event.dataset)
        return status

    handlers = [(evt.EVT_C_STORE, on_store)]
    server = entity.start_server(("127.0.0.1", 0), False, context, evt_handlers=handlers)
    try:
        yield f"ARCHIVE@127.0.0.1:{server.server_address[1]}", stored
    finally:
        entity.shutdown()


def results(folder):
    paths = (folder / "reports").glob("*.json")
    return [json.loads(path.read_text())["plans"][0] for path in paths]


def test_no_plan_is_lost_to_a_kill_or_a_dead_archive(tmp_path, orthanc, until):
    plans = [small_plan(name=f"P{n}") for n in range(3)]
    for number, plan in enumerate(plans):
        plan.StudyInstanceUID, plan.PatientName = f"1.2.3.{number}", "Doe^Jane"
    paths = [save(plan, tmp_path / f"{number}.dcm") for number, plan in enumerate(plans)]
    folder, options = tmp_path / "node é", ("--send", orthanc.address)

    with serving(folder, *options) as (process, port):
        assert dcmtk("storescu", port, paths[0]).returncode == 0
        assert any("does not answer" in line for line in process.stderr)
        assert dcmtk("storescu", port, *paths[1:]).returncode == 0
    (folder / "inbox" / ".0.partial").write_bytes(b"as a kill would leave it")
    with serving(folder, *options) as (process, _):
        until(lambda: len(list((folder / "outbox").glob("*.dcm"))) == 3)
        orthanc.start()
        until(lambda: not list((folder / "outbox").iterdir()))
        process.terminate()
        log = process.communicate()[1]
    assert process.returncode == 0
    assert "Doe" not in log and "PHANTOM" not in log
    assert not list(folder.rglob("*.partial"))

    filed = {}
    for content in orthanc.instances():
        (tmp_path / "sr.dcm").write_bytes(content)
        assert dicom_errors(tmp_path / "sr.dcm") == []
        report = dcmread(io.BytesIO(content))
        series = report.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence[0]
        filed[series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID] = report.StudyInstanceUID
    assert filed == {plan.SOPInstanceUID: plan.StudyInstanceUID for plan in plans}


def test_check_sends_the_sr_and_the_pdf_or_says_that_it_could_not(tmp_path, orthanc):
    command = ("check", save(small_plan(), tmp_path / "plan.dcm"), "--out", tmp_path, "--pdf")
    down = ioncheck(*command, "--send", orthanc.address, "--json")
    assert down.code == 2
    assert down.json["plans"][0]["beams"][0]["time_s"] > 0
    assert "2 of 2 reports were not sent" in down.json["errors"][0]

    orthanc.start()
    assert "rejected" in ioncheck(*command, "--send", f"WRONG@127.0.0.1:{orthanc.port}").err
    assert ioncheck(*command, "--send", orthanc.address).code == 1
    assert sorted(dcmread(io.BytesIO(c)).Modality for c in orthanc.instances()) == ["DOC", "SR"]


@pytest.mark.parametrize(
    "order", list(itertools.permutations(("clinical", "verification", "dose"))), ids="-".join
)
def test_every_order_of_arrival_gives_the_mu_of_a_batch(order, tmp_path, until):
    files, node = write_scattered_set(tmp_path / "export"), tmp_path / "node"
    expected = {plan.label: plan.beams[0].mu for plan in check_plans(tmp_path / "export").plans}
    assert expected["Clinical"] == pytest.approx(95.7, rel=0.01)
    with listening(node) as port:
        for count, name in enumerate(order, 1):
            assert dcmtk("storescu", port, files[name]).returncode == 0
            plans = len(set(order[:count]) - {"dose"})
            until(lambda plans=plans: len(results(node)) == plans)
        until(lambda: {r["label"]: r["beams"][0]["mu"] for r in results(node)} == expected)


def test_only_listed_callers_are_accepted(tmp_path):
    path = save(small_plan(), tmp_path / "plan.dcm")
    with listening(tmp_path / "node") as port:
        assert dcmtk("echoscu", port).returncode == 0
        assert "Calling AE Title Not Recognized" in dcmtk("storescu", port, path, caller="X").stderr
        assert "Called AE Title Not Recognized" in dcmtk("storescu", port, path, called="X").stderr
    assert not list((tmp_path / "node" / "inbox").iterdir())


def test_what_cannot_be_checked_or_kept_is_not_acknowledged(tmp_path):
    inbox, no_beams = tmp_path / "node" / "inbox", small_plan()
    del no_beams.IonBeamSequence
    with listening(inbox.parent) as port:
        ran = dcmtk("storescu", port, save(no_beams, tmp_path / "broken.dcm"))
        assert "CannotUnderstand" in ran.stderr
        inbox.rmdir()
        inbox.touch()
        ran = dcmtk("storescu", port, save(small_plan(), tmp_path / "plan.dcm"))
        assert "OutOfResources" in ran.stderr


def test_two_plans_with_one_uid_are_both_checked_and_a_restart_repeats_nothing(tmp_path, until):
    paths = [save(small_plan(grid_layer(150, n)), tmp_path / f"{n}.dcm") for n in (1, 2)]
    node, answers = tmp_path / "node", iter([0xA700])  # its disk is full at first
    with stand_in_archive(lambda: next(answers, 0)) as (address, stored):
        with listening(node, archive=Archive.parse(address)) as port:
            dcmtk("storescu", port, *paths)
            until(lambda: len(stored) == 2)
        assert sorted(r["beams"][0]["spots"] for r in results(node)) == [3, 6]
        with listening(node, archive=Archive.parse(address)) as port:
            dcmtk("storescu", port, paths[0])  # only sending again asks for a new check
            until(lambda: len(stored) == 3 and not list((node / "outbox").iterdir()))
    assert len(stored) == 3


def test_a_report_that_could_not_be_written_is_made_later(tmp_path, until, caplog):
    node = tmp_path / "node"
    with listening(node) as port:
        (node / "reports").rmdir()
        (node / "reports").touch()
        assert dcmtk("storescu", port, save(small_plan(), tmp_path / "plan.dcm")).returncode == 0
        until(lambda: "will be checked again" in caplog.text)
        (node / "reports").unlink()
        until(lambda: [r for r in results(node) if r["error"] is None])


def test_a_kind_of_report_that_the_archive_refuses_holds_back_no_other(tmp_path):
    result = check_plans(save(small_plan(), tmp_path / "plan.dcm"), out=tmp_path, pdf=True)
    with stand_in_archive() as (address, stored):
        (error,) = send_reports(result.plans, Archive.parse(address))
    assert "does not take Encapsulated PDF" in error
    assert [report.Modality for report in stored] == ["SR"]


def test_with_tls_only_certified_callers_get_in(tmp_path, certificates, until):
    path, authority = save(small_plan(), tmp_path / "plan.dcm"), certificates["server"][0]

    def as_(name):
        return "+tls", *reversed(certificates[name]), "+cf", authority

    tls = Tls(*certificates["server"], authority=certificates["client"][0])
    with (
        listening(tmp_path / "node", tls=tls) as port,
        socket.create_connection(("127.0.0.1", port)),  # a caller that stays silent
    ):
        assert dcmtk("storescu", port, path).returncode != 0
        assert dcmtk("storescu", port, *as_("stranger"), path).returncode != 0
        assert not list((tmp_path / "node" / "inbox").iterdir())
        assert dcmtk("storescu", port, *as_("client"), path).returncode == 0
        until(lambda: results(tmp_path / "node"))


def test_with_tls_reports_go_only_to_a_certified_archive(tmp_path, certificates):
    context = Tls(*certificates["server"], certificates["client"][0]).for_listening()
    certificate, key = certificates["client"]
    with stand_in_archive(context=context) as (address, stored):
        command = ("check", save(small_plan(), tmp_path / "plan.dcm"), "--out", tmp_path)
        command += ("--send", address, "--send-cert", certificate, "--send-key", key, "--send-ca")
        assert "TLS with it failed" in ioncheck(*command, certificates["stranger"][0]).err
        assert not stored
        assert ioncheck(*command, certificates["server"][0]).code == 1
        assert len(stored) == 1


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ((), "--allow"),
        (("--allow", " "), "not an AE title"),
        (("--allow", "A" * 17), "not an AE title"),
        (("--allow", "TPS", "--send", "PACS"), "AE@HOST:PORT"),
        (("--allow", "TPS", "--send-ca", "a.pem"), "need --send"),
        (("--allow", "TPS", "--tls-ca", "a.pem"), "--tls-cert"),
        (("--allow", "TPS", "--tls-cert", "missing.pem"), "missing.pem: cannot be used for TLS"),
        (("--allow", "TPS", "--machines", "missing"), "no such folder"),
    ],
)
def test_a_wrong_call_is_explained(options, complaint, tmp_path):
    ran = ioncheck("serve", "--out", tmp_path, "--port", 0, *options)
    assert ran.code == 2
    assert complaint in ran.err


def test_a_port_in_use_is_explained(tmp_path):
    with listening(tmp_path / "a") as port:
        ran = ioncheck("serve", "--out", tmp_path / "b", "--allow", "TPS", "--port", port)
    assert ran.code == 2
    assert "Cannot listen" in ran.err
