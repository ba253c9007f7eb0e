"""From trained networks to a model folder that ONNX Runtime serves."""
