"""The operators whose weights are quantized. Programs read only the keys, often on import."""

from lonnx._absent import absent_names

__getattr__ = absent_names(__name__)

IntegerOpsRegistry = QDQRegistry = QLinearOpsRegistry = {
    op: __getattr__(op) for op in ("Conv", "ConvTranspose", "Gather", "Gemm", "MatMul")
}
