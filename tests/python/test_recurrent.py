"""RNN, GRU and LSTM."""

import helpers
import numpy as np
import pytest
from single import Fixed, build, check, floats, integers, run

import lonnx

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
STEPS, BATCH, INPUTS, UNITS = 5, 3, 4, 6


def operands(op, directions=1, lengths=None):
    width = GATES[op] * UNITS
    listed = [
        floats(STEPS, BATCH, INPUTS),
        Fixed(floats(directions, width, INPUTS) / 2),
        Fixed(floats(directions, width, UNITS) / 2),
        Fixed(floats(directions, 2 * width)),
        None if lengths is None else np.int32(lengths),
        floats(directions, BATCH, UNITS),
    ]
    if op == "LSTM":
        listed += [floats(directions, BATCH, UNITS), Fixed(floats(directions, 3 * UNITS))]
    return listed


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("lengths", [None, [5, 2, 0]])
@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("RNN", {}),
        ("GRU", {}),
        ("GRU", {"linear_before_reset": 1, "clip": 0.7}),
        ("LSTM", {"clip": 0.7}),
        ("LSTM", {"input_forget": 1}),
    ],
)
def test_directions_and_lengths(op, attributes, lengths, direction):
    inputs = operands(op, 1 + (direction == "bidirectional"), lengths)
    outputs = 3 if op == "LSTM" else 2
    check(op, *inputs, outputs=outputs, hidden_size=UNITS, direction=direction, **attributes)


def test_activations_take_parameters_in_turn():
    check(
        "LSTM",
        *operands("LSTM", 2),
        hidden_size=UNITS,
        direction="bidirectional",
        activations=["HardSigmoid", "Softsign", "Elu", "Sigmoid", "LeakyRelu", "ScaledTanh"],
        activation_alpha=[0.3, 0.9, 0.1, 0.8],
        activation_beta=[0.4, 1.2],
    )


def test_batch_first_layout():
    x, w, r, bias, _, h = operands("GRU", 2)
    options = {"outputs": 2, "direction": "bidirectional"}
    y, last = run("GRU", x, w, r, bias, None, h, **options)
    got = run("GRU", x.swapaxes(0, 1), w, r, bias, None, h.swapaxes(0, 1), layout=1, **options)
    helpers.assert_same(got, [y.transpose(2, 0, 1, 3), last.swapaxes(0, 1)])


def test_runs_on_kernels():
    model, _ = build("LSTM", *operands("LSTM"))
    assert [k for k in helpers.kernels(model) if "view" not in k] == ["matmul.gemm", "rnn.gemm"]


@pytest.mark.parametrize("length", [-1, STEPS + 1])
def test_refuses_a_length_out_of_range(length):
    with pytest.raises(lonnx.Error, match="sequence_lens"):
        run("RNN", *operands("RNN", lengths=[1, length, 1]))


@pytest.mark.parametrize("per_gate", [(), (4 * UNITS,)])
def test_dynamic_quantize_lstm(per_gate):
    """onnxruntime rounds the states of a batch with one scale."""
    x, _, _, *rest = operands("LSTM", 2)
    weights = [Fixed(integers(np.int8, 2, size, 4 * UNITS) // 2) for size in (INPUTS, UNITS)]
    scale = Fixed(np.abs(floats(2, *per_gate)) / 200)
    zero = Fixed(np.zeros((2, *per_gate), np.int8))
    inputs = [x, *weights, *rest, scale, zero, scale, zero]
    options = {"hidden_size": UNITS, "direction": "bidirectional"}
    check("ms.DynamicQuantizeLSTM", *inputs, outputs=3, atol=0.02, **options)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_dynamic_quantize_lstm_rounds_one_sequence_as_onnxruntime_does(dtype):
    weights = [Fixed(integers(dtype, 1, size, 4 * UNITS) // 2) for size in (INPUTS, UNITS)]
    scaling = [Fixed(np.float32([0.01])), Fixed(dtype([0 if dtype == np.int8 else 70]))] * 2
    inputs = [floats(STEPS, 1, INPUTS), *weights, *[None] * 5, *scaling]
    check("ms.DynamicQuantizeLSTM", *inputs, outputs=3, hidden_size=UNITS)


def test_hard_sigmoid_keeps_nan():
    x, w = np.full((1, 1, 1), np.nan, np.float32), Fixed(floats(1, 1, 1))
    (y,) = run("RNN", x, w, w, hidden_size=1, activations=["HardSigmoid"])
    assert np.isnan(y).all()
