"""Mutate good inputs and feed them to ioncheck's own parsers. Too slow for CI; run it by hand.

    python tests/fuzz/fuzz.py [--inputs 10000] [--seed 0] [--keep DIR]

A finding is anything but a result or an `IoncheckError`: a traceback, a hang, a number that is not
finite, or an `ok` on a plan that plain pydicom shows to be inconsistent. Needs a Unix.
"""

import argparse
import collections
import json
import math
import random
import re
import shutil
import signal
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import pydicom

import ioncheck
from ioncheck.machine.registry import DEMO_MACHINES, DEMO_PLANS
from ioncheck.output.options import S250_OPTIONS
from ioncheck_model.output.measurements import read_measurements, screened
from ioncheck_model.sign_off import release_model
from ioncheck_model.simulate.plans import dicom_bytes
from ioncheck_model.simulate.scattering import write_measurements

HANG_S = 20
REPORT_SHARE = 0.1  # of the plans; reports take most of the time
NUMBERS = b"0 -1 1 2 7 30 999 0.001 1e-9 1e-320 1e9 99999999999 1e308 -1e308 nan inf 1,5".split()
WORDS = [b"", b"true", b"null", b"[]", b"{}", b'""', b'"x"', b"\xff\xfe", b"\0", b"=1+1"]
VALUES = [None, 0, -1, 1, 2, 7, 1e-30, 1e30, 2**31 - 1, math.nan, math.inf, "", "X", [1, 2], []]


def mutate_bytes(content, rng):
    data = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, length = rng.randrange(len(data) or 1), rng.choice([1, 1, 2, 4, 30])
        data[at : at + length] = rng.choice(
            [rng.randbytes(length)] * 3 + [b"", b"\xff" * length, data[at : at + length] * 2]
        )
    return bytes(data[: rng.randrange(len(data) + 1)] if rng.random() < 0.1 else data)


def mutate_text(content, rng):
    if rng.random() < 0.15:
        return mutate_bytes(content, rng)
    for _ in range(rng.choice([1, 1, 1, 3])):
        token = rng.choice(list(re.finditer(rb'(?<!\w)-?\d[\d.e]*|"[^"\n]*"', content)))
        word = rng.choice(WORDS if token[0].startswith(b'"') or rng.random() < 0.1 else NUMBERS)
        content = content[: token.start()] + word + content[token.end() :]
    return content


def mutate_elements(path, rng):
    """Damage that still parses: an element removed or given another value, or an item repeated."""
    while True:
        dataset, places = pydicom.dcmread(path), []
        dataset.walk(lambda parent, element, places=places: places.append((parent, element)))
        keyword = rng.choice(sorted({element.keyword for _, element in places}))
        parent, element = rng.choice([place for place in places if place[1].keyword == keyword])
        try:
            if rng.random() < 0.2:
                del parent[element.tag]
            elif element.VR == "SQ":
                element.value = rng.choices(element.value, k=rng.randrange(len(element.value) + 2))
            elif element.VM > 1 and rng.random() < 0.7:
                element.value[rng.randrange(element.VM)] = rng.choice(VALUES)
            else:
                element.value = rng.choice(VALUES)
            return dicom_bytes(dataset)
        except Exception:  # pydicom cannot write that value there
            continue


def assert_consistent(path, number):
    """An independent reading of a scanned beam that ioncheck called `ok`."""
    is_json = path.suffix == ".json"
    text = path.read_text("utf-8-sig") if is_json else None
    plan = pydicom.Dataset.from_json(text) if is_json else pydicom.dcmread(path, force=True)
    (beam,) = (beam for beam in plan.IonBeamSequence if beam.BeamNumber == number)
    total = 0
    for point in beam.IonControlPointSequence:
        weights = point.get("ScanSpotMetersetWeights") or []
        weights = [weights] if isinstance(weights, float) else weights
        assert all(weight >= 0 for weight in weights)
        assert not any(weights) or len(point.ScanSpotPositionMap) == 2 * len(weights)
        total += sum(weights)
    assert math.isclose(total, beam.FinalCumulativeMetersetWeight, rel_tol=2e-3)
    assert beam.RadiationType == "PROTON"


def assert_sound(result, path=None):
    for plan in result.plans:
        assert "ioncheck failed" not in (plan.error or ""), plan.error
        for beam in plan.beams:
            for value in (beam.time_s, beam.output_cgy_per_mu, beam.mu):
                assert value is None or 0 <= value < math.inf
                assert value is None or beam.status != "not_checked"
            if path and beam.status == "ok" and beam.kind == "scanned":
                assert beam.meterset > 0
                assert_consistent(path, beam.number)
    json.loads(result.to_json())
    return result.plans[0].status


def targets(scratch):
    """For each parser, a function that makes one mutated input and one that reads it."""
    machines = shutil.copytree(DEMO_MACHINES, scratch / "machines")
    for card in machines.glob("*/*-card.json"):  # released and real, so that `ok` is within reach
        card.write_text(card.read_text().replace('"simulated": true', '"simulated": false'))
        release_model(card.parent, by="A Physicist")
    plans = [DEMO_PLANS / f"{name}.dcm" for name in ("scanning-coarse", "scattering-verification")]
    as_json = [pydicom.dcmread(path).to_json().encode() for path in plans]
    table = ioncheck.predict_timelines(plans[0])[0].to_dataframe()
    log = table[::25].to_csv(index=False).encode()
    write_measurements(scratch / "outputs.csv", 1)
    measured = b"".join((scratch / "outputs.csv").read_bytes().splitlines(True)[:80])
    fields = b"option,range_cm,modulation_cm,dose_gy\n5,16,8,1.8\n21,12.5,6,1.1\n"

    def check(path, rng):
        out = scratch / "reports" if rng.random() < REPORT_SHARE else None
        return assert_sound(ioncheck.check_plans(path, machines=machines, out=out), path)

    def machine_file(rng):
        path = rng.choice(sorted(machines.glob("*/machine.toml")))
        # Switch a few of the template's commented settings on, so that they can be mutated too.
        # Those of a table that is itself commented out would only be unknown keys.
        template, _, rest = path.read_bytes().partition(b"# [beam_data]")
        lines = [
            line[2:] if re.match(rb"# \w+ = ", line) and rng.random() < 0.1 else line
            for line in template.splitlines()
        ] + rest.splitlines()
        return mutate_text(b"\n".join(line for line in lines if not line.startswith(b"#")), rng)

    def check_on(path, rng):
        kind = "demo-s250i" if b"s250i" in path.read_bytes() else "demo-s250"
        folder = shutil.copytree(machines / kind, scratch / "edited" / kind, dirs_exist_ok=True)
        shutil.copy(path, folder / "machine.toml")
        return assert_sound(ioncheck.check_plans(plans, machine=folder))

    return {
        "bytes.dcm": (lambda rng: mutate_bytes(rng.choice(plans).read_bytes(), rng), check),
        "elements.dcm": (lambda rng: mutate_elements(rng.choice(plans), rng), check),
        "plan.json": (lambda rng: mutate_text(rng.choice(as_json), rng), check),
        "log.csv": (
            lambda rng: mutate_text(log, rng),
            lambda path, _: ioncheck.predict_timelines(path, machine="demo-s250i")[0].status,
        ),
        "outputs.csv": (
            lambda rng: mutate_text(measured, rng),
            lambda path, _: screened(read_measurements(path, S250_OPTIONS)) and "read",
        ),
        "fields.csv": (
            lambda rng: mutate_text(fields, rng),
            lambda path, _: ioncheck.calculate_mu(path, machine="demo-s250").fields[0].status,
        ),
        "machine.toml": (machine_file, check_on),
    }


class Hang(BaseException):
    """Not an `Exception`, which the readers would turn into a message."""


def hang(*_):
    raise Hang


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inputs", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a folder for the inputs that found something")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    warnings.simplefilter("error", RuntimeWarning)  # an overflow is a wrong number in the making
    signal.signal(signal.SIGALRM, hang)
    outcomes, findings = collections.Counter(), collections.Counter()
    with tempfile.TemporaryDirectory() as scratch:
        parsers = list(targets(Path(scratch)).items())
        for number in range(arguments.inputs):
            rng = random.Random(f"{arguments.seed} {number}")
            name, (make, read) = parsers[number % len(parsers)]
            path = Path(scratch) / name
            path.write_bytes(make(rng))
            signal.alarm(HANG_S)
            try:
                outcomes[name, str(read(path, rng))] += 1
            except ioncheck.IoncheckError:
                outcomes[name, "refused"] += 1
            except (Exception, Hang) as error:
                frames = traceback.extract_tb(error.__traceback__)
                last = next(f for f in frames[::-1] if "site-packages" not in f.filename)
                kind = f"{name}: {type(error).__name__} at {Path(last.filename).name}:{last.lineno}"
                if not findings[kind]:
                    print(f"input {number}, {kind}: {str(error)[:300]}", flush=True)
                    if arguments.keep:
                        arguments.keep.mkdir(parents=True, exist_ok=True)
                        shutil.copy(path, arguments.keep / f"{number}-{name}")
                findings[kind] += 1
            signal.alarm(0)
    for (name, outcome), count in sorted(outcomes.items()):
        print(f"{name:14}{outcome:14}{count:6}")
    print(f"{arguments.inputs:,} inputs, {findings.total()} findings")
    sys.exit(bool(findings))


if __name__ == "__main__":
    main()
