"""Check the open beam set with ioncheck, or compare several.

For RayStation's own CPython, 3.6 or later, with the standard library only. It holds no physics: it
exports, starts the engine as a separate process, and shows what that says.
"""

import datetime
import json
import re
import subprocess
import tempfile
import webbrowser
import zlib
from pathlib import Path

try:
    import raystation as api  # from v2025
except ImportError:
    import connect as api

# `ioncheck scripts` fills these in.
ENGINE = ["ioncheck"]
MACHINE_OPTIONS = []
CHECK_OPTIONS = []
REPORTS = ""
TIMEOUT_S = 120

TITLE = "ioncheck"
SCATTERING = ("DoubleScattering", "SingleScattering")
MAX_DIALOG_CHARACTERS = 2500
SUMMARY = re.compile(r"\[ioncheck ([^\r\n]*)\]((?:(?!\[ioncheck ).)*?)\[end (\w{8})\]", re.S)


class Stop(Exception):
    """Ends the script, with a message for the planner."""


class ExportBlocked(Stop):
    pass


class Windows:
    """Dialogs in tkinter."""

    def __init__(self):
        import tkinter.messagebox

        self.tk, self.root = tkinter, tkinter.Tk()
        self.root.withdraw()
        self.root.attributes("-topmost", True)  # or they open behind RayStation

    def tell(self, message):
        self.tk.messagebox.showinfo(TITLE, shortened(message), parent=self.root)

    def ask(self, question):
        return self.tk.messagebox.askyesno(TITLE, question, default="no", parent=self.root)

    offer = ask

    def choose(self, names, first):
        """The places of the chosen names; none if the window is closed."""
        window, chosen = self.tk.Toplevel(self.root), []
        window.title(TITLE)
        window.attributes("-topmost", True)
        prompt = "Choose one beam set to check, or several (Ctrl+click) to compare."
        self.tk.Label(window, text=prompt).pack(padx=10, pady=10)
        listed = self.tk.Listbox(window, selectmode="extended", exportselection=False)
        listed.insert("end", *names)
        listed.selection_set(first)
        listed.activate(first)
        listed.pack(padx=10, fill="both", expand=True)

        def done(*_):
            chosen.extend(listed.curselection())
            window.destroy()

        self.tk.Button(window, text="Go", width=12, command=done).pack(pady=10)
        window.bind("<Return>", done)
        listed.focus_force()
        window.wait_window()
        return chosen

    def close(self):
        self.root.destroy()


class Pauses:
    """Without tkinter, RayStation's own pause is the only dialog. It has no button for "no"."""

    def tell(self, message):
        print(message.encode("ascii", "replace").decode())
        if not api.is_gui_disabled():
            api.await_user_input(shortened(message))

    def ask(self, question):
        self.tell(question + "\n\nResume the script for yes, or stop it for no.")
        return not api.is_gui_disabled()

    def offer(self, question):
        return False

    def choose(self, names, first):
        return [first]

    def close(self):
        pass


def main(dialogs=None):
    if dialogs is None:
        try:
            dialogs = Windows()
        except Exception:  # no tkinter, or no desktop
            dialogs = Pauses()
    try:
        run(dialogs)
    except (Stop, OSError) as stop:
        dialogs.tell(str(stop))
    finally:
        dialogs.close()


def run(dialogs):
    patient, case, plan, beam_set = map(current, ("Patient", "Case", "Plan", "BeamSet"))
    if beam_set.Modality != "Protons":
        raise Stop(f"This beam set is for {beam_set.Modality}. ioncheck checks proton plans only.")
    chosen = choose_beam_sets(dialogs, case, plan, beam_set)
    if patient.ModificationInfo is None:
        if not dialogs.ask(
            "Only a saved patient can be exported. Save, and lose the undo history?"
        ):
            raise Stop("Nothing was saved or checked.")
        patient.Save()
    if len(chosen) > 1:
        compare(dialogs, case, [beam_set for _, beam_set in chosen])
    else:
        check(dialogs, patient, case, *chosen[0])


def current(name):
    try:
        return api.get_current(name)
    except Exception as error:
        raise Stop(f"Open a proton beam set first. No {name} is open.") from error


def choose_beam_sets(dialogs, case, plan, beam_set):
    """Pairs of plan and beam set. The planner is asked only if there is a choice."""
    own = beam_set.BeamSetIdentifier()
    pairs = [(plan, beam_set)] + [
        (other_plan, other)
        for other_plan in getattr(case, "TreatmentPlans", ())
        for other in other_plan.BeamSets
        if other.Modality == "Protons" and other.BeamSetIdentifier() != own
    ]
    if len(pairs) == 1:
        return pairs
    places = dialogs.choose([other.BeamSetIdentifier() for _, other in pairs], 0)
    if not places:
        raise Stop("No beam set was chosen.")
    return [pairs[place] for place in places]


def check(dialogs, patient, case, plan, beam_set):
    with tempfile.TemporaryDirectory(prefix="ioncheck-") as scratch:
        folders, remarks = export_for_check(dialogs, case, plan, beam_set, Path(scratch))
        reports = new_report_folder()
        options = ["--brief", "--out", str(reports), *CHECK_OPTIONS]
        text, errors = engine("check", folders, options)
    # The plans come in the order given, a paragraph each, so the first is this beam set's.
    plans = [paragraph.splitlines() for paragraph in text.strip().split("\n\n")]
    summary = "\n".join(line for line in plans[0] if not line.startswith("Wrote "))
    pages = [reports / Path(line).name for line in plans[0] if re.match(r"Wrote .*\.html$", line)]
    show(dialogs, [errors, summary, *remarks], pages)
    if not errors and not is_approved(plan, beam_set):
        offer_comment(dialogs, patient, plan, beam_set, summary)


def compare(dialogs, case, beam_sets):
    with tempfile.TemporaryDirectory(prefix="ioncheck-") as scratch:
        names = {}
        for beam_set in beam_sets:
            folder = export_beam_set(dialogs, case, beam_set, Path(scratch))
            names.update((str(path), beam_set.BeamSetIdentifier()) for path in folder.iterdir())
        text, errors = engine("compare", names, ["--json", "--out", str(new_report_folder())])
    result = json.loads(text)
    rows = [ranked(row, names.get(row["file"], row["name"])) for row in result["plans"]]
    pages = [Path(path) for path in result["reports"] if path.endswith(".html")]
    show(dialogs, [errors, *rows], pages)


def ranked(row, name):
    time = "no time" if row["time_s"] is None else "rank {rank}, {time_s:.1f} s".format(**row)
    if row["time_interval_s"]:
        time += " (95%: {:.1f} to {:.1f})".format(*row["time_interval_s"])
    covers = {beam[key] for beam in row["beams"] for key in ("time_check", "mu_check")}
    covers.update("what-if" for beam in row["beams"] if beam["what_if"])
    covers.update("simulated, not for patients" for beam in row["beams"] if beam["simulated"])
    lines = [f"{name}: {row['status']}, {time}", "; ".join(sorted(covers)), *row["reasons"]]
    return "\n".join(filter(None, lines))


def export_for_check(dialogs, case, plan, beam_set, scratch):
    """A scattered beam's MU needs beam doses, its own or those of its verification plans."""
    if not any(beam.DeliveryTechnique in SCATTERING for beam in beam_set.Beams):
        return [export_beam_set(dialogs, case, beam_set, scratch)], []
    remarks = []
    try:
        doses = {"PhysicalBeamDosesForBeamSets": [beam_set.BeamSetIdentifier()]}
        folders = [export_beam_set(dialogs, case, beam_set, scratch, **doses)]
    except ExportBlocked as blocked:
        folders = [export_beam_set(dialogs, case, beam_set, scratch)]
        remarks.append(f"Checked without its beam doses. {blocked}")
    for verification in getattr(plan, "VerificationPlans", ()):
        if verification.OfRadiationSet.DicomPlanLabel == beam_set.DicomPlanLabel:
            what = {
                "QaPlanIdentity": "Patient",
                "ExportBeamSet": True,
                "ExportBeamSetBeamDose": True,
            }
            try:
                folders.append(export(dialogs, verification.ScriptableQADicomExport, scratch, what))
            except ExportBlocked as blocked:
                remarks.append(f"Checked without one of its verification plans. {blocked}")
    return folders, remarks


def export_beam_set(dialogs, case, beam_set, scratch, **more):
    what = dict(more, BeamSets=[beam_set.BeamSetIdentifier()])
    return export(dialogs, case.ScriptableDicomExport, scratch, what)


def export(dialogs, call, scratch, what):
    """Into a new folder. Warnings are ignored only once the planner has read them."""
    for ignore in (False, True):
        folder = Path(tempfile.mkdtemp(dir=str(scratch)))
        try:
            said = call(ExportFolderPath=str(folder), IgnorePreConditionWarnings=ignore, **what)
            exported = True
        except Exception as error:  # its class differs between releases
            said, exported = error, False
        warnings = "" if ignore else warnings_in(str(said))
        if warnings and not dialogs.ask(f"RayStation warns:\n\n{warnings}\n\nGo on anyway?"):
            raise Stop("Nothing was checked.")
        if exported:
            return folder
        if not warnings:
            break
    raise ExportBlocked(f"RayStation could not export: {said}")


def warnings_in(said):
    """Warnings come as JSON, which a stack trace may follow. Anything else blocks the export."""
    try:
        stated = json.JSONDecoder().raw_decode(said.lstrip())[0]
        return "\n".join(map(str, stated["Warnings"]))
    except (ValueError, KeyError, TypeError):
        return ""


def new_report_folder():
    parent = Path(REPORTS) if REPORTS else Path.home() / "ioncheck-reports"
    return parent / f"{datetime.datetime.now():%Y-%m-%d-%H%M%S-%f}"


def engine(command, paths, options):
    """What the engine printed, and its errors. No shell is involved."""
    try:
        ran = subprocess.run(
            [*ENGINE, command, *map(str, paths), *MACHINE_OPTIONS, *options],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            timeout=TIMEOUT_S,
            creationflags=0x08000000 if hasattr(subprocess, "STARTUPINFO") else 0,  # no console
        )
    except OSError as error:
        raise Stop(
            f"The ioncheck engine could not be started: {ENGINE[0]} ({error.strerror}). "
            "Install it there, or write this script again with `ioncheck scripts`."
        ) from error
    except subprocess.TimeoutExpired as error:
        raise Stop(
            f"The ioncheck engine gave no result within {TIMEOUT_S} s and was stopped. "
            "`ioncheck scripts --timeout-s` allows it longer."
        ) from error
    if not ran.stdout.strip() or ran.returncode not in (0, 1, 2) or "Traceback" in ran.stderr:
        raise Stop(f"The ioncheck engine gave no result.\n\n{ran.stderr.strip()[-1500:]}")
    return ran.stdout, ran.stderr.strip() if ran.returncode == 2 else ""


def show(dialogs, paragraphs, pages):
    if pages:
        webbrowser.open(pages[0].as_uri())
    dialogs.tell("\n\n".join(filter(None, paragraphs + [f"Report: {p}" for p in pages[:1]])))


def shortened(message):
    if len(message) <= MAX_DIALOG_CHARACTERS:
        return message
    return message[:MAX_DIALOG_CHARACTERS] + "...\n\nThe report has the rest."


def is_approved(plan, beam_set):
    """A review of unknown kind counts as an approval, and so does that of a sibling beam set."""
    owners = [plan, beam_set, *getattr(plan, "BeamSets", ())]
    reviews = [getattr(owner, "Review", None) for owner in owners]
    return any(
        review is not None and getattr(review, "ApprovalStatus", None) != "UnApproved"
        for review in reviews
    )


def offer_comment(dialogs, patient, plan, beam_set, summary):
    if not dialogs.offer(
        "Add this summary to the plan's comment, and save the patient?\n\n"
        "Your own text is kept. The edit may give the plan a new UID."
    ):
        return
    before = uid_of(beam_set)
    try:
        plan.Comments = with_summary(plan.Comments or "", beam_set.DicomPlanLabel, summary)
        patient.Save()
    except Exception as error:
        raise Stop(f"The summary could not be written and saved: {error}") from error
    after = uid_of(beam_set)
    if not (before and after):
        dialogs.tell("Summary written. RayStation does not tell whether the plan's UID changed.")
    elif before != after:
        dialogs.tell(
            f"Summary written. That changed the plan's UID from {before} to {after}. The reports "
            "name the old one; run this script again, without the comment, for new ones."
        )


def uid_of(beam_set):
    return getattr(getattr(beam_set, "ModificationInfo", None), "DicomUID", None)


def with_summary(comment, label, summary):
    """This beam set's earlier summary is replaced, unless someone has typed in it since."""
    body = f"\nChecked {datetime.datetime.now():%Y-%m-%d %H:%M}, at these metersets.\n{summary}\n"
    block = f"[ioncheck {label}]{body}[end {checksum(body)}]"
    for old in SUMMARY.finditer(comment):
        if old.group(1) == label and old.group(3) == checksum(old.group(2)):
            return comment[: old.start()] + block + comment[old.end() :]
    return f"{comment}\n\n{block}" if comment else block


def checksum(text):
    """Of the words alone, as line ends may be changed in storage."""
    return "{:08x}".format(zlib.crc32(" ".join(text.split()).encode()))


if __name__ == "__main__":
    main()
