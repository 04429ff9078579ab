"""Cases with quantized activations or weights."""

import math
from dataclasses import dataclass

import numpy as np

from bench.operators.expressions import Cases, Result, Value, fixed, ms, op, s8, u8, uniform, w, x
from bench.operators.tensors import FEATURES, HIDDEN, TOKENS

SPAN = 16  # Activations lie within half of this from 0.
WEIGHT_DEVIATION = 37  # That of s8().


@dataclass(frozen=True)
class QDQ:
    """Writes blocks as a static quantizer does, with activations of one type."""

    dtype: type[np.integer]

    @property
    def step(self) -> float:
        return SPAN / (1 << np.iinfo(self.dtype).bits)

    def round(self, value: Value, steps: int = 1) -> Result:
        """The engines' results may be `steps` apart, since they round in different places."""
        zero = self.dtype(np.iinfo(self.dtype).min + round(SPAN / 2 / self.step))
        integers = op.QuantizeLinear(value, self.step, zero)
        return op.DequantizeLinear(integers, self.step, zero).within(steps * self.step)

    def conv(self, value: Value, *shape: int, group: int = 1) -> Result:
        weights = dequantized(math.prod(shape[1:]), 0, *shape)
        return self.round(op.Conv(value, weights, pads=[shape[2] // 2] * 4, group=group))

    def linear(self, value: Value, rows: int, columns: int) -> Result:
        return self.round(value @ dequantized(rows, 1, rows, columns))

    def silu(self, value: Value) -> Result:
        return self.round(value * self.round(op.Sigmoid(value)), steps=4)

    def squeeze_excite(self, value: Value, channels: int) -> Result:
        hidden = self.conv(self.round(op.GlobalAveragePool(value)), channels // 4, channels, 1, 1)
        gate = op.Sigmoid(self.conv(self.round(op.Relu(hidden)), channels, channels // 4, 1, 1))
        return self.round(value * self.round(gate), steps=4)

    def vit_block(self, value: Value, width: int) -> Result:
        def heads(*perm: int) -> Result:
            split = op.Reshape(self.linear(normal, width, width), [0, 0, -1, 64])
            return self.round(op.Transpose(self.round(split), perm=perm))

        normal = self.round(op.LayerNormalization(value, [0.5] * width))
        weights = self.round(op.Softmax(self.round(heads(0, 2, 1, 3) @ heads(0, 2, 3, 1))))
        mixed = op.Transpose(self.round(weights @ heads(0, 2, 1, 3)), perm=[0, 2, 1, 3])
        joined = self.round(op.Reshape(mixed, [0, 0, -1]))
        value = self.round(value + self.linear(joined, width, width))
        normal = self.round(op.LayerNormalization(value, [0.5] * width))
        hidden = self.round(op.Gelu(self.linear(normal, width, 4 * width)))
        return self.round(value + self.linear(hidden, 4 * width, width), steps=8)

    def cases(self) -> Cases:
        features, other = self.round(FEATURES), self.round(x(1, 64, 56, 56))
        return {
            "3x3": self.conv(features, 64, 64, 3, 3),
            "depthwise": self.conv(features, 64, 1, 3, 3, group=64),
            "1x1_silu": self.silu(self.conv(features, 128, 64, 1, 1)),
            "linear": self.linear(self.round(TOKENS), 768, 768),
            "add": self.round(features + other),
            "sigmoid": self.round(op.Sigmoid(features)),
            "squeeze_excite": self.squeeze_excite(features, 64),
            "vit_block": self.vit_block(self.round(x(1, 197, 192)), 192),
        }


def dequantized(depth: int, axis: int, *shape: int) -> Result:
    """Weights with a scale for each channel, for sums of `depth` products."""
    scale = 1 / (WEIGHT_DEVIATION * math.sqrt(depth))
    scales = fixed(uniform(scale / 2, scale, shape[axis]))
    return op.DequantizeLinear(s8(*shape), scales, np.zeros(shape[axis], np.int8), axis=axis)


def dynamic_linear(value: Value, rows: int, columns: int) -> Result:
    integers = op.DynamicQuantizeLinear(value, outputs=3)
    sums = op.MatMulInteger(integers, s8(rows, columns), integers[2], np.int8(0))
    return op.Cast(sums, to=1) * (integers[1] * 0.001) + w(columns)


def dynamic_lstm(steps: int, batch: int, hidden: int) -> Result:
    operands = x(steps, batch, hidden), s8(1, hidden, 4 * hidden), s8(1, hidden, 4 * hidden)
    scaling = [[1 / (WEIGHT_DEVIATION * math.sqrt(hidden))], np.zeros(1, np.int8)] * 2
    y = ms.DynamicQuantizeLSTM(
        *operands, w(1, 8 * hidden), *[None] * 4, *scaling, hidden_size=hidden
    )
    return y.within(0.03)  # The engines may round a state to different bytes.


def four_bit_linear(rows: int, depth: int, columns: int) -> Result:
    weights = fixed(u8(columns, depth // 32, 16)), fixed(uniform(0.005, 0.01, columns, depth // 32))
    return ms.MatMulNBits(x(1, rows, depth), *weights, K=depth, N=columns, bits=4, block_size=32)


OTHERS = {
    "quantize": op.QuantizeLinear(HIDDEN, 0.03, np.uint8(128)),
    "quantize_blocks": op.QuantizeLinear(
        x(512, 768), uniform(0.01, 0.02, 512, 24), u8(512, 24), block_size=32
    ),
    "dequantize": op.DequantizeLinear(u8(1, 128, 3072), 0.03, np.uint8(128)),
    "dequantize_channels": op.DequantizeLinear(u8(1, 64, 56, 56), w(64), fixed(u8(64))),
    "dynamic_linear": dynamic_linear(TOKENS, 768, 768),
    "dynamic_lstm": dynamic_lstm(100, 1, 256),
    "dynamic_lstm_batch": dynamic_lstm(32, 16, 128),
    "two_inputs_one_row": op.MatMulInteger(
        u8(12, 1, 64), u8(12, 64, 500), np.uint8(128), np.uint8(120)
    ),
    "two_inputs": op.MatMulInteger(u8(12, 128, 64), u8(12, 64, 128), np.uint8(128), np.uint8(120)),
    "conv_integer": op.ConvInteger(u8(1, 64, 28, 28), s8(64, 64, 3, 3), np.uint8(128)),
    "four_bit_decoding": four_bit_linear(1, 2048, 2048),
    "four_bit_prompt": four_bit_linear(64, 576, 1536),
}

KINDS: dict[str, Cases] = {
    "qdq_8_bit": QDQ(np.uint8).cases(),
    "qdq_16_bit": QDQ(np.uint16).cases(),
    "other_quantized": OTHERS,
}
