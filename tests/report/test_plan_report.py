import csv
import html
import re
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pydicom import dcmread

from helpers import dicom_errors, grid_layer, installed, save, small_plan
from ioncheck import check_plans
from ioncheck.check import Job, check_job
from ioncheck.machine import Machines
from ioncheck.machine.registry import DEMO_PLANS
from ioncheck.report.check.chart import Span
from ioncheck.report.check.content import report_content
from ioncheck.status import SIMULATED
from ioncheck_model.simulate.plans import plan_dataset, scanned_beam
from ioncheck_model.simulate.scattering_plans import ScatteredField, scattered_beam

MARKUP = '</style><script>document.title="ran"</script><b x="'


def chromium(tmp_path, page, *options):
    quiet = ("gpu", "quic", "background-networking", "component-update", "sync")
    command = [installed("chromium"), "--headless", "--no-sandbox", "--no-first-run"]
    command += [*(f"--disable-{part}" for part in quiet), f"--user-data-dir={tmp_path / 'profile'}"]
    return subprocess.run(
        [*command, *options, page.as_uri()], capture_output=True, text=True, check=True, timeout=120
    ).stdout


def pages_of(pdf):
    ran = subprocess.run(
        [installed("pdftotext"), "-layout", pdf, "-"], capture_output=True, text=True
    )
    return [" ".join(page.split()) for page in ran.stdout.split("\f")[:-1]]


def is_a4(pdf):
    return (
        "(A4)" in subprocess.run([installed("pdfinfo"), pdf], capture_output=True, text=True).stdout
    )


def report(plan, ending):
    return next(Path(path) for path in plan.reports if re.search(rf"-\w+\.{ending}$", path))


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """A what-if of several pages, with accents in the patient's name and markup in the rest."""
    folder = tmp_path_factory.mktemp("report")
    beams = [scanned_beam(n, "other", [grid_layer(150), grid_layer(140, 1, 1)]) for n in (1, 2, 3)]
    beams[0].BeamName = MARKUP
    plan = plan_dataset(
        "<i>Boost</i>", beams, patient=MARKUP, PatientName="Łęcka^Zoë", ApprovalStatus="APPROVED"
    )
    path = save(plan, folder / "plan.dcm")
    return check_plans(path, machine="demo-s250i", out=folder, pdf=True).plans[0]


def assert_every_page_is_marked(pdf, plan):
    pages = pages_of(pdf)
    assert len(pages) > 1
    assert is_a4(pdf)
    for page in pages:
        for mark in ("Łęcka, Zoë", MARKUP, "<i>Boost</i>", plan.uid, "· approved", "what-if"):
            assert mark in page
        assert SIMULATED in page
    assert pages[0].index("REVIEW") < pages[0].index("MU not checked") < pages[0].index("Layers")
    assert f" {plan.beams[0].time_s:.1f} " in pages[0]
    assert "Physicist Date Signature" in pages[-1]


def test_the_page_prints_on_a4_with_the_patient_and_plan_on_every_sheet(awkward, tmp_path):
    pdf = tmp_path / "printed.pdf"
    chromium(tmp_path, report(awkward, "html"), f"--print-to-pdf={pdf}", "--no-pdf-header-footer")
    assert_every_page_is_marked(pdf, awkward)


def test_so_does_the_pdf(awkward):
    assert_every_page_is_marked(report(awkward, "pdf"), awkward)


def test_the_page_needs_no_other_file_and_keeps_markup_as_text(awkward):
    page = report(awkward, "html").read_text("utf-8")
    assert not re.search(r"<script|<link|<i>|<b |src=|href=|url\(", page)
    assert MARKUP in html.unescape(page)


def test_the_encapsulated_pdf_is_valid_and_in_the_plans_study(awkward):
    path = report(awkward, r"pdf\.dcm")
    document, plan = dcmread(path), dcmread(awkward.file)
    assert dicom_errors(path) == []
    assert (document.StudyInstanceUID, document.PatientName) == (plan.StudyInstanceUID, "Łęcka^Zoë")
    assert document.SourceInstanceSequence[0].ReferencedSOPInstanceUID == plan.SOPInstanceUID
    pdf = document.EncapsulatedDocument[: document.EncapsulatedDocumentLength]
    assert pdf == report(awkward, "pdf").read_bytes()


def test_every_kind_of_beam_fits_one_report(tmp_path):
    beams = [
        scanned_beam(1, "demo-s250i", [grid_layer(150, 1, 1, mu=0.1)]),  # a single pulse
        scattered_beam(2, "demo-s250", ScatteredField(5, 15.8, 9, 1), 0),
        scattered_beam(3, "demo-s250", ScatteredField(5, 15.8, 0.2, 1), 0),  # far from any data
        *(scanned_beam(n, f"unknown {n}", [grid_layer(150)]) for n in range(4, 60)),
    ]
    path = save(plan_dataset("Mixed", beams), tmp_path / "plan.dcm")
    (plan,) = check_plans(path, out=tmp_path, pdf=True).plans
    assert plan.error is None
    assert "Option 5: the model at this field's range of 15.8 cm" in " ".join(
        pages_of(report(plan, "pdf"))
    )


def test_real_plans_get_every_report(data, tmp_path):
    paths = [data / "real" / f"{name}.dcm" for name in ("eclipse_head", "topas_particles")]
    for plan in check_plans(paths, machine="demo-s250i", out=tmp_path, pdf=True).plans:
        assert (plan.error, len(plan.reports)) == (None, 5)
        assert dicom_errors(report(plan, r"pdf\.dcm")) == []


def charts_of(path):
    machines = Machines.load()
    checked = check_job(Job(path), machines)
    return checked.result.beams[0], report_content(checked, machines).beams[0].charts


def read_off(chart, points, title):
    """Values as a reader would take them from the numbers along the axes before this title."""
    texts = chart.texts[: [text.text for text in chart.texts].index(title)]
    starts = [i for i, text in enumerate(texts) if text.anchor == "start"]
    texts = texts[starts[-1] + 1 if starts else 0 :]
    across = np.array([(t.x, float(t.text)) for t in texts if t.anchor == "middle"])
    up = np.array([(t.y - 2.5, float(t.text)) for t in texts if t.anchor == "end"])
    return np.column_stack(
        [np.polyval(np.polyfit(*axis.T, 1), points[:, i]) for i, axis in enumerate((across, up))]
    )


def test_the_charts_show_the_plans_energies_and_largest_layer(tmp_path):
    layers = grid_layer(150, 2, 2), grid_layer(140, 4, 3)
    beam, (_, chart) = charts_of(save(small_plan(*layers), tmp_path / "plan.dcm"))
    spots_mm = read_off(chart, chart.dots[0].points, "x at the isocentre, mm").round(6)
    assert sorted(map(tuple, spots_mm)) == sorted(map(tuple, layers[1].position_mm))
    stairs = next(line for line in chart.lines if line.width == 1.2)
    ends = read_off(chart, stairs.points[[0, -1]], "Time from the first pulse, s")
    assert ends == pytest.approx(np.array([[0, 150], [beam.time_s, 140]]), abs=1e-3)


def test_a_scattered_field_lies_on_its_options_curve():
    beam, (chart,) = charts_of(DEMO_PLANS / "scattering-verification.dcm")
    ((ratio, output),) = read_off(chart, chart.dots[-1].points, "Modulation / range")
    assert (ratio, output) == pytest.approx((9 / 15.8, beam.output_cgy_per_mu))
    curve = read_off(chart, chart.lines[-1].points, "Modulation / range")
    assert np.interp(ratio, *curve.T) == pytest.approx(output, rel=1e-3)


@given(st.floats(-1e4, 1e4), st.one_of(st.just(0.0), st.floats(1e-3, 1e5)))
def test_an_axis_has_a_few_ticks_all_within_it(low, width):
    span = Span.around(np.array([round(low, 3), round(low, 3) + width]))
    assert 2 <= len(span.ticks()) <= 8
    assert all(span.low - 1e-9 <= tick <= span.high + 1e-9 for tick in span.ticks())


def test_the_index_links_each_report_and_sorts_times_as_numbers(tmp_path):
    for name, layers in (("long", 20), ("short", 1), ("<b>mid", 6)):
        plan = small_plan(*(grid_layer(150 - 3 * n, 6, 6) for n in range(layers)), name=name)
        save(plan, tmp_path / "in" / f"{layers:02}")
    result = check_plans(tmp_path / "in", out=tmp_path)
    assert result.plans[1].beams[0].time_s < 10 < result.plans[2].beams[0].time_s
    index = tmp_path / "index.html"
    click = "document.querySelectorAll('th button')[3].click();"
    index.write_text(index.read_text("utf-8") + f"<script>{click * 2}</script>", "utf-8")
    page = chromium(tmp_path, index, "--dump-dom")
    links = re.findall(r'<a href="(.*?)">(.*?)</a>', page)
    assert [name for _, name in links] == ["long", "&lt;b&gt;mid", "short"]
    assert all((tmp_path / link).is_file() for link, _ in links)
    assert page.count("MU not checked") == 3
    assert "Phantom" not in page


class Tags(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.found = []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.found.append((tag, [name for name, _ in attributes]))


PIECES = [
    "<b>",
    "</style>",
    '"',
    "'",
    "&lt;",
    "{{ 1 }}",
    "=",
    "@",
    ",",
    "$x$",
    "[red]",
    "é",
    "\t",
    "\u202e",
]


@settings(max_examples=12)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=2).map("".join))
@example('="><b>')
def test_any_name_stays_text_in_every_report(tmp_path_factory, name):
    def reports_of(name):
        out, dataset = tmp_path_factory.mktemp("named"), small_plan()
        dataset.RTPlanLabel = dataset.PatientID = dataset.IonBeamSequence[0].BeamName = f"{name}x"
        path = save(dataset, out / "plan")
        return check_plans(path, out=out, csv=out / "all.csv", pdf=True).plans[0], out / "all.csv"

    (plain, _), (plan, table) = reports_of(""), reports_of(name)
    assert (plan.error, plan.beams[0].time_s) == (None, plain.beams[0].time_s)
    assert Tags(report(plan, "html")).found == Tags(report(plain, "html")).found
    headings, cells = csv.reader(table.read_text("utf-8-sig").splitlines())
    assert len(cells) == len(headings)
    assert not any(cell.lstrip().startswith(("=", "@")) for cell in cells)
    assert dcmread(report(plan, "dcm")).PatientID == f"{name}x"
