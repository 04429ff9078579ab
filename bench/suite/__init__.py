"""Published models on real inputs: lonnx beside onnxruntime. `make models` runs it."""
