"""Language models, beside llama.cpp and onnxruntime-genai."""
