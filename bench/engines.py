"""The engines behind one calling convention.

Each is imported on first use, so that a process that measures memory holds only one.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

from bench.arrays import Array, Feed

# Runs a model and returns its first output, which the next call may overwrite.
Runner = Callable[[Feed], Array]


class Session(Protocol):
    def run(self, output_names: Sequence[str] | None, input_feed: Feed) -> list[Array]: ...
    def get_inputs(self) -> Sequence[Any]: ...


def first_output(session: Session) -> Runner:
    return lambda feed: session.run(None, feed)[0]


def open_lonnx(path: Path, threads: int) -> Runner:
    return first_output(lonnx_session(path, threads))


def open_onnxruntime(path: Path, threads: int, **settings: Any) -> Runner:
    return first_output(onnxruntime_session(path, threads, **settings))


def lonnx_session(path: Path, threads: int) -> Session:
    import lonnx

    options = lonnx.SessionOptions()
    options.intra_op_num_threads = threads
    return lonnx.InferenceSession(path, options)


def onnxruntime_session(
    path: Path,
    threads: int,
    *,
    optimized: bool = True,
    widened: bool = False,
    sizes: dict[str, int] | None = None,
    disabled_fusions: Sequence[str] = (),
) -> Session:
    """Open a session, with the named free dimensions fixed at `sizes`.

    On x86 without VNNI the default u8s8 kernels saturate. `widened` selects ones that do not.
    """
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if widened:
        options.add_session_config_entry("session.x64quantprecision", "1")
    for name, size in (sizes or {}).items():
        options.add_free_dimension_override_by_name(name, size)
    session: Session = onnxruntime.InferenceSession(
        path,
        options,
        providers=["CPUExecutionProvider"],
        disabled_optimizers=list(disabled_fusions),
    )
    return session


def open_openvino(path: Path, threads: int, example: Feed) -> Runner:
    """Compile for the example's shapes alone."""
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    model.reshape({name: list(value.shape) for name, value in example.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,  # Or two threads become one where they share a core.
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda feed: request.infer(feed, share_inputs=True, share_outputs=True)[0]


def open_litert(path: Path, threads: int) -> Runner:
    """Open a .tflite file of one input, which runs on XNNPACK."""
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(path), num_threads=threads)
    interpreter.allocate_tensors()
    x, y = interpreter.get_input_details()[0], interpreter.get_output_details()[0]

    def run(feed: Feed) -> Array:
        interpreter.set_tensor(x["index"], *feed.values())
        interpreter.invoke()
        output: Array = interpreter.get_tensor(y["index"])
        return output

    return run
