"""A sweep of operators and small blocks beside onnxruntime, which finds the slow ones."""
