"""ONNX Runtime sessions on the device that was asked for."""

import ctypes
import io
from contextlib import redirect_stdout
from pathlib import Path
from typing import TypeAlias

import numpy as np
import onnxruntime as ort

from bitrec.model.runtime.compiled import Array
from bitrec.model.runtime.errors import UserError

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_DRIVER = "libcuda.so.1"
_FATAL = 4  # a log level: every failure below it also reaches us as an exception
Resident: TypeAlias = ort.OrtValue  # an array that stays on the device between runs


class Graph:
    def __init__(self, path: Path, device: str, threads: int) -> None:
        self._session = _open(path, device, threads)
        self._outputs = [output.name for output in self._session.get_outputs()]
        self.device = "cuda" if _CUDA in self._session.get_providers() else "cpu"

    def keep(self, array: Array) -> Resident:
        """Copy an input to the GPU once. The CPU reads it where it lies."""
        return Resident.ortvalue_from_numpy(array, self.device)

    def run(self, **inputs: Array) -> list[Array]:
        outputs: list[Array] = self._session.run(self._outputs, inputs)
        return outputs

    def run_bound(self, **inputs: Array | Resident) -> list[Array]:
        """Run through an IOBinding, which copies only what is not on the device already."""
        binding = self._session.io_binding()
        for name, value in inputs.items():
            if isinstance(value, np.ndarray):
                binding.bind_cpu_input(name, value)
            else:
                binding.bind_ortvalue_input(name, value)
        for name in self._outputs:
            binding.bind_output(name)
        self._session.run_with_iobinding(binding)
        outputs: list[Array] = binding.copy_outputs_to_cpu()
        return outputs


def _open(path: Path, device: str, threads: int) -> ort.InferenceSession:
    if device not in ("auto", "cpu", "cuda"):
        raise UserError(f"unknown device {device!r}; use auto, cpu or cuda")
    ort.set_default_logger_severity(_FATAL)
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = _FATAL
    # It would plan, and remember for ever, the buffers of each new shape.
    options.enable_mem_pattern = False
    if device != "cpu":
        try:
            return _open_on_gpu(path, options)
        except UserError as error:
            if device == "cuda":
                raise UserError(
                    f"--device cuda needs a GPU: {error}; or use --device cpu"
                ) from None
    return ort.InferenceSession(path, options, providers=[_CPU])


def _open_on_gpu(path: Path, options: ort.SessionOptions) -> ort.InferenceSession:
    try:
        ctypes.CDLL(_DRIVER)
    except OSError:
        raise UserError("no NVIDIA driver is installed (a container needs --gpus all)") from None
    with redirect_stdout(io.StringIO()):  # it prints each library that it misses
        ort.preload_dlls()
    # TF32 keeps three digits, which would reorder close items.
    providers = [(_CUDA, {"use_tf32": 0}), _CPU]
    try:
        session = ort.InferenceSession(path, options, providers=providers, enable_fallback=False)
    except Exception as error:  # ONNX Runtime's errors share no other base
        raise UserError(f"CUDA did not start: {str(error).strip()}") from None
    # It lists CUDA as available without it and falls back silently, so only the session knows.
    if _CUDA not in session.get_providers():
        raise UserError('ONNX Runtime could not load CUDA\'s libraries: pip install ".[gpu]"')
    return session
