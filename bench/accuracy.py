"""Check lonnx's outputs against onnxruntime's, and that every heavy layer has a fast kernel."""

import argparse
import sys

import lonnx
from bench.models import MODELS, Model, add_models_argument
from bench.oracle import Oracle

FLOAT_OPS = {"conv", "matmul"}
INTEGER_OPS = {"qconv", "qmatmul"}
ACTIVATION_PRODUCT = "matmul.batched"


def kernel_faults(steps: list[lonnx.Step], *, quantized: bool) -> list[str]:
    faults = []
    ops = set()
    for step in steps:
        op, _, kernel = step.kernel.partition(".")
        ops.add(op)
        if op in FLOAT_OPS | INTEGER_OPS and kernel == "reference":
            faults.append(f"{step.source} takes the slow path, {step.kernel}")
        elif quantized and op in FLOAT_OPS and step.kernel != ACTIVATION_PRODUCT:
            faults.append(f"{step.source} runs in float, as {step.kernel}")
    # Renamed kernels would otherwise pass unseen.
    expected = INTEGER_OPS if quantized else FLOAT_OPS
    if not ops & expected:
        faults.append(f"no step is a {' or '.join(sorted(expected))}")
    return faults


def check(model: Model) -> bool:
    """Run every feed through one session, and print a line for each."""
    session = lonnx.InferenceSession(model.path())
    faults = kernel_faults(session.get_steps(), quantized=model.quantized)
    for fault in faults:
        print(f"FAIL {model.name}: {fault}")
    passed = not faults
    oracle = Oracle(model)
    for index, feed in enumerate(oracle.feeds):
        verdict = oracle.judge(index, session.run(None, feed)[0])
        shape = "x".join(map(str, next(iter(feed.values())).shape))
        status = "ok  " if verdict.agrees else "FAIL"
        print(f"{status} {model.name} {shape}: {verdict.detail}", flush=True)
        passed &= verdict.agrees
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_models_argument(parser)
    names = parser.parse_args().models
    passed = 0
    for name in names:
        try:
            passed += check(MODELS[name])
        except lonnx.Error as error:
            print(f"FAIL {name}: {error}")
    print(f"{passed} of {len(names)} models passed")
    return 0 if passed == len(names) else 1


if __name__ == "__main__":
    sys.exit(main())
