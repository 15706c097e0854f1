// Check the open proton plan with ioncheck. A single-file, read-only plug-in in C# 5.
//
// It holds no physics: it writes the live plan as DICOM JSON (PS3.18 annex F), starts the engine as
// a separate process, and shows what that says. A value that Eclipse does not give is left out.
using System;
using System.Collections;
using System.Collections.Generic;
using System.Diagnostics;
using System.Globalization;
using System.IO;
using System.Linq;
using System.Text;
using System.Text.RegularExpressions;
using System.Windows;
using VMS.TPS.Common.Model.API;

namespace VMS.TPS
{
    public class Script
    {
        // `ioncheck scripts` fills these in. As constants they could make code unreachable, and
        // Eclipse may treat that warning as an error.
        static readonly string[] ENGINE = {"ioncheck"};
        static readonly string[] MACHINE_OPTIONS = {};
        static readonly string[] CHECK_OPTIONS = {};
        static readonly string REPORTS = "";
        static readonly int TIMEOUT_S = 120;

        const int MaxDialogCharacters = 2500;

        public Script() { }

        public void Execute(ScriptContext context)
        {
            string message;
            try
            {
                message = context.IonPlanSetup == null
                    ? "Open a proton plan first. ioncheck checks proton plans only."
                    : Check(context);
            }
            catch (Exception error)
            {
                message = error is Stop ? error.Message : "The plan was not checked: " + error.Message;
            }
            if (message.Length > MaxDialogCharacters)
                message = message.Substring(0, MaxDialogCharacters) + "...\n\nThe report has the rest.";
            MessageBox.Show(message, "ioncheck");
        }

        static string Check(ScriptContext context)
        {
            string home = Environment.GetFolderPath(Environment.SpecialFolder.UserProfile);
            string reports = Path.Combine(
                REPORTS == "" ? Path.Combine(home, "ioncheck-reports") : REPORTS,
                DateTime.Now.ToString("yyyy-MM-dd-HHmmss-ffffff", CultureInfo.InvariantCulture));
            string scratch = Path.Combine(Path.GetTempPath(), "ioncheck-" + Guid.NewGuid().ToString("N"));
            string text, errors;
            Directory.CreateDirectory(scratch);
            try
            {
                var arguments = ENGINE.Skip(1).Concat(new[] { "check" }).ToList();
                foreach (var plan in WithVerificationPlans(context))
                {
                    arguments.Add(Path.Combine(scratch, "plan" + arguments.Count + ".json"));
                    File.WriteAllText(arguments.Last(), LivePlan.Of(plan, context.Patient).ToString());
                }
                arguments.AddRange(new[] { "--brief", "--out", reports });
                text = RunEngine(arguments.Concat(MACHINE_OPTIONS).Concat(CHECK_OPTIONS), out errors);
            }
            finally
            {
                Directory.Delete(scratch, true);
            }
            // The plans come in the order given, a paragraph each, so the first is the open one.
            var lines = text.Replace("\r", "").Split('\n').TakeWhile(line => line != "").ToList();
            string summary = string.Join("\n", lines.Where(line => !Regex.IsMatch(line, "^Wrote ")));
            string page = lines.FirstOrDefault(line => Regex.IsMatch(line, @"^Wrote .*\.html$"));
            string report = page == null ? "" : Open(Path.Combine(reports, Regex.Match(page, @"[^\\/]*$").Value));
            return (errors + "\n\n" + summary + "\n\n" + report).Trim();
        }

        // A scattered beam's MU comes from the dose of its verification plan.
        static List<IonPlanSetup> WithVerificationPlans(ScriptContext context)
        {
            var open = context.IonPlanSetup;
            var plans = new List<IonPlanSetup> { open };
            if (open.IonBeams.All(beam => beam.IsSetupField || !LivePlan.IsScattered(beam))) return plans;
            var others = Optional.Items(context.Patient, "Courses")
                .SelectMany(course => Optional.Items(course, "IonPlanSetups"))
                .Concat(Optional.Items(context, "IonPlansInScope"));
            foreach (var other in others.OfType<IonPlanSetup>())
                if (open.UID.Equals(Optional.Get(other, "VerifiedPlan.UID")) && plans.All(p => p.UID != other.UID))
                    plans.Add(other);
            return plans;
        }

        static string RunEngine(IEnumerable<string> arguments, out string errors)
        {
            var start = new ProcessStartInfo(ENGINE[0], string.Join(" ", arguments.Select(Quoted)))
            {
                UseShellExecute = false,
                CreateNoWindow = true,
                RedirectStandardOutput = true,
                RedirectStandardError = true,
                StandardOutputEncoding = Encoding.UTF8,
                StandardErrorEncoding = Encoding.UTF8,
            };
            using (var engine = new Process { StartInfo = start })
            {
                try
                {
                    engine.Start();
                }
                catch (System.ComponentModel.Win32Exception)
                {
                    throw new Stop("The ioncheck engine could not be started: " + ENGINE[0] +
                        ". Install it there, or write this script again with `ioncheck scripts`.");
                }
                // Both pipes are drained at once, or a full one would stall the engine.
                var output = engine.StandardOutput.ReadToEndAsync();
                var error = engine.StandardError.ReadToEndAsync();
                if (!engine.WaitForExit(1000 * TIMEOUT_S))
                {
                    engine.Kill();
                    engine.WaitForExit(5000);
                    throw new Stop("The ioncheck engine gave no result within " + TIMEOUT_S +
                        " s and was stopped. `ioncheck scripts --timeout-s` allows it longer.");
                }
                string said = error.Result.Trim();
                bool crashed = engine.ExitCode < 0 || engine.ExitCode > 2 || said.Contains("Traceback");
                if (crashed || output.Result.Trim() == "")
                    throw new Stop("The ioncheck engine gave no result.\n\n" + said);
                errors = engine.ExitCode == 2 ? said : "";
                return output.Result;
            }
        }

        // As a Windows program splits its command line: backslashes count double before a quote.
        static string Quoted(string argument)
        {
            string escaped = Regex.Replace(argument, "(\\\\*)\"", "$1$1\\\"");
            return "\"" + Regex.Replace(escaped, @"(\\+)\z", "$1$1") + "\"";
        }

        static string Open(string page)
        {
            try
            {
                Process.Start(new ProcessStartInfo(page) { UseShellExecute = true });
                return "Report: " + page;
            }
            catch (System.ComponentModel.Win32Exception)
            {
                return "Report, to open by hand: " + page;
            }
        }

        class Stop : Exception
        {
            public Stop(string message) : base(message) { }
        }
    }

    // ESAPI's objects as an RT Ion Plan. docs/eclipse.md lists the elements.
    static class LivePlan
    {
        const string IonPlanClass = "1.2.840.10008.5.1.4.1.1.481.8";
        const string Creator = "IONCHECK 1";
        static readonly Dictionary<string, string> Terms = new Dictionary<string, string>
        {
            { "UnApproved", "UNAPPROVED" }, { "Reviewed", "UNAPPROVED" }, { "Rejected", "REJECTED" },
            { "PlanningApproved", "APPROVED" }, { "TreatmentApproved", "APPROVED" },
            { "ExternallyApproved", "APPROVED" }, { "Male", "M" }, { "Female", "F" }, { "Other", "O" },
            { "HeadFirstSupine", "HFS" }, { "HeadFirstProne", "HFP" },
            { "FeetFirstSupine", "FFS" }, { "FeetFirstProne", "FFP" },
        };

        public static bool IsScattered(IonBeam beam) { return beam.ScanMode.ToString() == "None"; }

        public static Item Of(IonPlanSetup plan, object patient)
        {
            var beams = plan.IonBeams.ToList();
            var born = Optional.Get(patient, "DateOfBirth") as DateTime?;
            var group = new Item()
                .Numbers("300A0071", "IS", 1)
                .Numbers("300A0078", "IS", Optional.Number(plan, "NumberOfFractions"))
                .Sequence("300C0004", beams.Where(beam => !beam.IsSetupField).Select(MetersetAndDose));
            var verified = Optional.Get(plan, "VerifiedPlan.UID");
            return new Item()
                .Text("00080016", "UI", IonPlanClass)
                .Text("00080018", "UI", plan.UID)
                .Text("00080060", "CS", "RTPLAN")
                .Text("00100010", "PN", Optional.Get(patient, "LastName") + "^" + Optional.Get(patient, "FirstName"))
                .Text("00100020", "LO", Optional.Get(patient, "Id"))
                .Text("00100030", "DA", born == null ? null : born.Value.ToString("yyyyMMdd", CultureInfo.InvariantCulture))
                .Text("00100040", "CS", Term(patient, "Sex"))
                .Text("0020000D", "UI", Optional.Get(plan, "Series.Study.UID"))
                .Text("0020000E", "UI", plan.SeriesUID)
                .Text("300A0002", "SH", Optional.Get(plan, "Id"))
                .Text("300A000A", "CS", Optional.Get(plan, "PlanIntent"))
                .Sequence("300A0070", new[] { group })
                .Sequence("300A0180", new[] { new Item()
                    .Text("00185100", "CS", Term(plan, "TreatmentOrientation"))
                    .Numbers("300A0182", "IS", 1) })
                .Sequence("300A03A2", beams.Select(BeamOf))
                .Sequence("300C0002", new[] { verified }.Where(uid => uid != null).Select(uid => new Item()
                    .Text("00081150", "UI", IonPlanClass)
                    .Text("00081155", "UI", uid)
                    .Text("300A0055", "CS", "VERIFIED_PLAN")))
                .Text("300E0002", "CS", Term(plan, "ApprovalStatus"))
                .Text("30110010", "LO", Creator)
                .Text("30111001", "LO", "Eclipse");
        }

        static Item MetersetAndDose(IonBeam beam)
        {
            var item = new Item()
                .Numbers("300A0086", "DS", beam.Meterset.Value)
                .Numbers("300C0006", "IS", beam.BeamNumber);
            if (!IsScattered(beam)) return item;
            var points = beam.FieldReferencePoints.ToList();
            var point = points.FirstOrDefault(p => p.IsPrimaryReferencePoint || points.Count == 1);
            if (point == null) return item;
            // A dose in percent says nothing about gray, so it is left out.
            string unit = Convert.ToString(Optional.Get(point, "FieldDose.Unit"));
            double perGy = unit == "Gy" ? 1 : unit == "cGy" ? 100 : double.NaN;
            item.Numbers("300A0084", "DS", Optional.Number(point, "FieldDose.Dose") / perGy)
                .Text("300A008B", "CS", point.IsFieldDoseNominal ? "FRACTION_LEVEL" : "BEAM_LEVEL");
            return point.IsFieldDoseNominal ? item : item
                .Numbers("300A0082", "DS", Coordinates(point, "RefPointLocation"))
                .Numbers("300A0089", "FL", point.EffectiveDepth)
                .Numbers("300A008A", "FL", point.SSD);
        }

        static Item BeamOf(IonBeam beam)
        {
            var item = new Item()
                .Text("300A00B2", "SH", Optional.Get(beam, "TreatmentUnit.Id"))
                .Numbers("300A00C0", "IS", beam.BeamNumber)
                .Text("300A00C2", "LO", Optional.Get(beam, "Id"))
                .Text("300A00CE", "CS", beam.IsSetupField ? "SETUP" : "TREATMENT");
            if (beam.IsSetupField) return item;
            var points = beam.IonControlPoints.Cast<IonControlPoint>().ToList();
            item.Text("300A00B3", "CS", beam.Meterset.Unit.ToString() == "MU" ? "MU" : null)
                .Text("300A00C6", "CS", "PROTON")
                .Numbers("300A010E", "DS", points.Count == 0 ? double.NaN : points.Last().MetersetWeight)
                .Text("300A0308", "CS", beam.ScanMode.ToString().ToUpperInvariant())
                .Numbers("300A030A", "FL", beam.VirtualSADX, beam.VirtualSADY)
                .Sequence("300A030C", new[] { new Item().Text("300A030F", "SH", beam.SnoutId) })
                .Sequence("300A03A8", points.Select((point, index) => PointOf(beam, point, index)));
            if (Optional.Has(beam, "Blocks"))
            {
                var blocks = Optional.Items(beam, "Blocks").SelectMany(BlocksOf).ToList();
                item.Numbers("300A00F0", "IS", blocks.Count).Sequence("300A03A6", blocks);
            }
            if (Optional.Has(beam, "Compensator") && Optional.Has(beam, "Boluses"))
                item.Numbers("300A00E0", "IS", Optional.Get(beam, "Compensator") == null ? 0 : 1)
                    .Numbers("300A00ED", "IS", Optional.Items(beam, "Boluses").Count());
            return !IsScattered(beam) ? item : item
                .Text("30110010", "LO", Creator)
                .Text("30111010", "LO", beam.OptionId)
                .Numbers("30111011", "FL", beam.NominalRange)
                .Numbers("30111012", "FL", beam.NominalSOBPWidth);
        }

        // DICOM has one outline a block. A block without any stays, so that its lack is noticed.
        static IEnumerable<Item> BlocksOf(object block)
        {
            return Optional.Items(block, "Outline").DefaultIfEmpty(new object[0]).Select(outline => new Item()
                .Text("300A00F8", "CS", Optional.Get(block, "Type"))
                .Numbers("300A0106", "DS", ((IEnumerable)outline).Cast<object>()
                    .SelectMany(p => new[] { Optional.Number(p, "X"), Optional.Number(p, "Y") }).ToArray()));
        }

        static Item PointOf(IonBeam beam, IonControlPoint point, int index)
        {
            var item = new Item()
                .Numbers("300A0112", "IS", index)
                .Numbers("300A0114", "DS", point.NominalBeamEnergy)
                .Numbers("300A011E", "DS", point.GantryAngle)
                .Numbers("300A0120", "DS", Optional.Number(point, "CollimatorAngle"))
                .Numbers("300A0122", "DS", Optional.Number(point, "PatientSupportAngle"))
                .Numbers("300A012C", "DS", Coordinates(beam, "IsocenterPosition"))
                .Numbers("300A0134", "DS", point.MetersetWeight)
                .Numbers("300A030D", "FL", point.SnoutPosition);
            // ESAPI gives no leaf widths, so the engine will decline the beam, not ignore its leaves.
            if (point.LeafPositions != null && point.LeafPositions.Length > 0)
                item.Sequence("300A011A", new[] { new Item()
                    .Text("300A00B8", "CS", "MLCX")
                    .Numbers("300A011C", "DS", point.LeafPositions.Cast<float>().Select(mm => (double)mm).ToArray()) });
            // An odd control point only ends its segment.
            if (index % 2 == 1 || beam.ScanMode.ToString() != "Modulated" || point.FinalSpotList == null) return item;
            var spots = point.FinalSpotList.Cast<IonSpot>().ToList();
            return item
                .Numbers("300A0392", "IS", spots.Count)
                .Numbers("300A0394", "FL", spots.SelectMany(s => new double[] { s.Position.x, s.Position.y }).ToArray())
                .Numbers("300A0396", "FL", spots.Select(s => (double)s.Weight).ToArray())
                .Numbers("300A0398", "FL", point.ScanningSpotSizeX, point.ScanningSpotSizeY)
                .Numbers("300A039A", "IS", point.NumberOfPaintings);
        }

        static double[] Coordinates(object owner, string name)
        {
            return new[] { ".x", ".y", ".z" }.Select(axis => Optional.Number(owner, name + axis)).ToArray();
        }

        static string Term(object owner, string name)
        {
            string term;
            return Terms.TryGetValue(Convert.ToString(Optional.Get(owner, name)), out term) ? term : null;
        }
    }

    // A DICOM JSON dataset. It comes out as ASCII, and the same in every locale.
    class Item
    {
        readonly SortedDictionary<string, string> elements = new SortedDictionary<string, string>(StringComparer.Ordinal);

        public Item Text(string tag, string vr, object value)
        {
            string text = Convert.ToString(value, CultureInfo.InvariantCulture);
            if (text == "") return this;
            // In DICOM a backslash would start a second value.
            text = "\"" + Regex.Replace(text.Replace('\\', '/'), "[^ !#-~]", m => "\\u" + ((int)m.Value[0]).ToString("x4")) + "\"";
            return Add(tag, vr, new[] { vr == "PN" ? "{\"Alphabetic\":" + text + "}" : text });
        }

        // ESAPI says NaN for "undefined".
        public Item Numbers(string tag, string vr, params double[] values)
        {
            if (values.Any(value => double.IsNaN(value) || double.IsInfinity(value))) return this;
            return Add(tag, vr, values.Select(value => value.ToString("R", CultureInfo.InvariantCulture)));
        }

        public Item Sequence(string tag, IEnumerable<Item> items)
        {
            return Add(tag, "SQ", items.Select(item => item.ToString()));
        }

        public override string ToString()
        {
            return "{" + string.Join(",", elements.Select(pair => "\"" + pair.Key + "\":" + pair.Value)) + "}";
        }

        Item Add(string tag, string vr, IEnumerable<string> values)
        {
            string listed = string.Join(",", values);
            if (listed != "") elements[tag] = "{\"vr\":\"" + vr + "\",\"Value\":[" + listed + "]}";
            return this;
        }
    }

    // Members that an ESAPI release may lack are found by name, so that the file still compiles.
    static class Optional
    {
        public static bool Has(object owner, string name)
        {
            return owner.GetType().GetMember(name).Length > 0;
        }

        // Null if any step of a path such as "Series.Study.UID" is missing or null.
        public static object Get(object owner, string path)
        {
            foreach (string name in path.Split('.'))
            {
                if (owner == null) return null;
                // Not GetProperty, which throws where a class hides its base class's property.
                var property = owner.GetType().GetProperties().FirstOrDefault(p => p.Name == name);
                var field = owner.GetType().GetField(name);
                owner = property != null ? property.GetValue(owner, null) : field != null ? field.GetValue(owner) : null;
            }
            return owner;
        }

        public static double Number(object owner, string path)
        {
            return Convert.ToDouble(Get(owner, path) ?? double.NaN, CultureInfo.InvariantCulture);
        }

        public static IEnumerable<object> Items(object owner, string path)
        {
            return (Get(owner, path) as IEnumerable ?? new object[0]).Cast<object>();
        }
    }
}
