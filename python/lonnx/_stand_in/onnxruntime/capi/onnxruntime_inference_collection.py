"""The classes that onnxruntime writes in Python."""

from lonnx import InferenceSession

from ._public import *

Session = InferenceSession
