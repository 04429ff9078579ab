"""Accuracy and speed of lonnx beside onnxruntime and OpenVINO. Run from the repository's root."""

import os

# The peers read these when they are imported, and subprocesses inherit them.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
