"""Packages that call onnxruntime, unchanged, on both engines."""
