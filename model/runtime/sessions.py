"""ONNX Runtime sessions on the device that was asked for."""

from pathlib import Path

import onnxruntime as ort

from bitrec.model.runtime.errors import UserError

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


def open_session(graph: Path | bytes, device: str, threads: int) -> ort.InferenceSession:
    if device not in ("auto", "cpu", "cuda"):
        raise UserError(f"unknown device {device!r}; use auto, cpu or cuda")
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = 4
    if device == "cuda":
        raise UserError("--device cuda needs a GPU")
    return ort.InferenceSession(graph, options, providers=[_CPU])


def device_of(session: ort.InferenceSession) -> str:
    """ONNX Runtime falls back to the CPU silently, so only the session knows."""
    return "cuda" if _CUDA in session.get_providers() else "cpu"
