"""ONNX Runtime, set up for a clinic's computer."""

import os

# Its telemetry starts on import, and nothing here may call out of a clinic's network.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime


def open_session(onnx: bytes) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()  # in case the caller imported it first
    options = onnxruntime.SessionOptions()
    # Idle threads that spin would starve the other workers of a batch.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(onnx, options, providers=["CPUExecutionProvider"])
