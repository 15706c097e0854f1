// Stand-ins for ESAPI and WPF. Without MORE, they have only the members that the plug-in needs in
// order to compile. With it, they also have those that it looks up by name.
using System;
using System.Collections;
using System.Collections.Generic;
using VMS.TPS.Common.Model.Types;

namespace System.Windows
{
    public static class MessageBox
    {
        public static void Show(string text, string caption)
        {
            var bytes = Text.Encoding.UTF8.GetBytes(text);
            Console.OpenStandardOutput().Write(bytes, 0, bytes.Length);
        }
    }
}

namespace VMS.TPS.Common.Model.Types
{
    public enum IonBeamScanMode { None, Uniform, Modulated, Wobbling, Line, Unknown }
    public enum DosimeterUnit { Null, MU, Minute, Second }
    public struct MetersetValue { public double Value { get; set; } public DosimeterUnit Unit { get; set; } }
    public struct VVector { public double x { get; set; } public double y { get; set; } public double z { get; set; } }

    public struct DoseValue
    {
#if MORE
        public enum DoseUnit { Unknown, Gy, cGy, Percent }
        public double Dose { get; set; }
        public DoseUnit Unit { get; set; }
#endif
    }
}

namespace VMS.TPS.Common.Model.API
{
    public class ApiDataObject
    {
#if MORE
        public string Id { get; set; }
#endif
    }

    public class Collection<T> : IEnumerable<T>
    {
        readonly List<T> items = new List<T>();
        internal void Add(T item) { items.Add(item); }
        public IEnumerator<T> GetEnumerator() { return items.GetEnumerator(); }
        IEnumerator IEnumerable.GetEnumerator() { return items.GetEnumerator(); }
    }

    public class ScriptContext
    {
        public IonPlanSetup IonPlanSetup { get; set; }
        public Patient Patient { get; set; }
        public IEnumerable<IonPlanSetup> IonPlansInScope { get; set; }
    }

    public class Patient : ApiDataObject
    {
#if MORE
        public string LastName { get; set; }
        public string FirstName { get; set; }
        public DateTime? DateOfBirth { get; set; }
        public IEnumerable<Course> Courses { get; set; }
#endif
    }

    public class Study { public string UID { get; set; } }
    public class Series { public Study Study { get; set; } }

    public class IonPlanSetup : ApiDataObject
    {
        public string UID { get; set; }
        public string SeriesUID { get; set; }
        public Series Series { get; set; }
        public IEnumerable<IonBeam> IonBeams { get; set; }
#if MORE
        public string PlanIntent { get; set; }
        public IonPlanSetup VerifiedPlan { get; set; }
        public int? NumberOfFractions { get; set; }
        public PatientOrientation TreatmentOrientation { get; set; }
        public PlanSetupApprovalStatus ApprovalStatus { get; set; }
#endif
    }

    public class IonBeam : ApiDataObject
    {
        public int BeamNumber { get; set; }
        public bool IsSetupField { get; set; }
        public ApiDataObject TreatmentUnit { get; set; }
        public MetersetValue Meterset { get; set; }
        public IEnumerable<FieldReferencePoint> FieldReferencePoints { get; set; }
        public double NominalRange { get; set; }
        public double NominalSOBPWidth { get; set; }
        public string OptionId { get; set; }
        public string SnoutId { get; set; }
        public double VirtualSADX { get; set; }
        public double VirtualSADY { get; set; }
        public IonBeamScanMode ScanMode { get; set; }
        public Collection<IonControlPoint> IonControlPoints { get; set; }
#if MORE
        public IEnumerable<Block> Blocks { get; set; }
        public ApiDataObject Compensator { get; set; }
        public IEnumerable<ApiDataObject> Boluses { get; set; }
        public VVector IsocenterPosition { get; set; }
#endif
    }

    public class IonControlPoint
    {
        public double GantryAngle { get; set; }
        public double MetersetWeight { get; set; }
        public float[,] LeafPositions { get; set; }
        public double NominalBeamEnergy { get; set; }
        public int NumberOfPaintings { get; set; }
        public Collection<IonSpot> FinalSpotList { get; set; }
        public double SnoutPosition { get; set; }
        public double ScanningSpotSizeX { get; set; }
        public double ScanningSpotSizeY { get; set; }
#if MORE
        public double CollimatorAngle { get; set; }
        public double PatientSupportAngle { get; set; }
#endif
    }

    public class IonSpot { public VVector Position { get; set; } public float Weight { get; set; } }

    public class FieldReferencePoint
    {
        public DoseValue FieldDose { get; set; }
        public bool IsFieldDoseNominal { get; set; }
        public bool IsPrimaryReferencePoint { get; set; }
        public double EffectiveDepth { get; set; }
        public double SSD { get; set; }
#if MORE
        public VVector RefPointLocation { get; set; }
#endif
    }

#if MORE
    public enum PatientOrientation { HeadFirstSupine }
    public enum PlanSetupApprovalStatus { PlanningApproved }
    public enum BlockType { APERTURE, SHIELDING }
    public struct Point { public double X { get; set; } public double Y { get; set; } }
    public class Block { public BlockType Type { get; set; } public Point[][] Outline { get; set; } }
    public class Course { public IEnumerable<IonPlanSetup> IonPlanSetups { get; set; } }
#endif
}
