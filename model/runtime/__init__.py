"""Turns histories into lists. Knows nothing of HTTP, Redis or torch."""

import os

# ONNX Runtime reads this once, when it is first imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
# So does OpenMP, whose threads otherwise spin: beside any other work, training takes 100x as long.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
