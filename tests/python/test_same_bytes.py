"""A model gives the same bytes on every instruction set with FMA, and at every thread count.

One that is quantized throughout gives them on the portable set too."""

import functools
import json
import os
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import networks
import numpy as np
import onnx
import pytest
import sweeps
from helpers import COMMAND, NATIVE, PORT, PORTED_COMMAND, ROOT, SETS, kernels
from networks import Dynamic, Float, FourBit, FourBitInt8, SignedStatic, Static

# `make test-arm` gives the command that runs the Arm build.
EMULATED = os.environ.get("LONNX_ARM_COMMAND")
THREADS = (1, 2, 3)
DIGITS = ROOT / "examples" / "digits"

FLAGS = {name: flags.split() for name, _, flags in SETS}
ARM = [name for name, processors, _ in SETS if re.search(processors, "aarch64")]
# The CPU's features, spelled as x86's compiler flags are.
CPU = {"-m" + word.replace("_", "") for word in Path("/proc/cpuinfo").read_text().split()}

# How each model is built, and the kernels that it is there for.
CASES = [
    (networks.convnet, Float, "conv.gemm conv.winograd conv.depthwise"),
    (networks.convnet, Static, "qconv.gemm qconv.depthwise"),
    (networks.convnet, SignedStatic, "qconv.gemm qconv.depthwise"),
    (networks.convnet, Dynamic, "qconv.gemm choose_qparams.vector"),
    (networks.encoder, Float, "matmul.gemm attention.vector norm.vector"),
    (networks.encoder, Static, "qmatmul.gemm attention.vector"),
    (networks.encoder, Dynamic, "qmatmul.gemm attention.vector"),
    (networks.encoder, FourBit, "lowbit_matmul.packed attention.vector"),
    (networks.decoder, Float, "matmul.gemm attention.vector softmax.vector"),
    (networks.decoder, Dynamic, "qmatmul.gemm attention.vector"),
    (networks.decoder, FourBit, "lowbit_matmul.packed attention.vector"),
    (networks.prompt, FourBit, "lowbit_matmul.packed attention.vector"),
    (networks.decoder, FourBitInt8, "lowbit_matmul.packed"),
    (networks.prompt, FourBitInt8, "lowbit_matmul.packed"),
    (sweeps.elementwise, Float, "exp.vector affine.vector cast.typed quantize.vector topk.heap"),
    (sweeps.gates, Float, "activate.vector qmul.vector qmean.vector lut.vector"),
    (sweeps.rows, Float, "reduce.vector softmax.vector norm.vector"),
    (sweeps.images, Float, "pool.vector conv.winograd conv.batched col2im.vector"),
    (sweeps.planar, Float, "pool.planar conv.planar col2im.planar matmul.batched matmul.planar"),
    (sweeps.doubles, Float, "exp.typed softmax.typed norm.typed matmul.typed cumulate.typed"),
    (sweeps.open_size, Float, "conv.winograd"),
    (sweeps.products, FourBit, "matmul.gemm matmul.batched lowbit_matmul.packed conv.depthwise"),
    (sweeps.recurrent, Float, "rnn.gemm"),
    (sweeps.moves, Float, "transpose.copy concat.copy scatter.indexed"),
]


@dataclass(frozen=True)
class Machine:
    program: Path | str
    isa: str

    def command(self, *arguments):
        environment = {**os.environ, "LONNX_ISA": self.isa}
        arguments = [self.program, *map(str, arguments)]
        return subprocess.run(arguments, env=environment, check=True, stdout=subprocess.PIPE).stdout

    def chosen(self):
        """LONNX_ISA is only a cap, so ask what runs under it."""
        options = "--json", "--seconds", 0, "--threads", THREADS[-1]
        report = json.loads(self.command("bench", DIGITS / "digits_int8.onnx", *options))
        assert report["threads"] == THREADS[-1]
        return report["isa"]


@dataclass
class Case:
    folder: Path
    files: list
    names: list
    is_integer: bool
    results: dict = field(default_factory=dict)

    def run(self, machine, threads):
        if (machine, threads) not in self.results:
            machine.command("run", *self.files, "-o", self.folder, "--threads", threads)
            files = (self.folder / f"output_{i}.npy" for i in range(len(self.names)))
            self.results[machine, threads] = [np.load(file) for file in files]
        return self.results[machine, threads]


def native(isa):
    return pytest.param(Machine(COMMAND, isa), id=isa)


def ported(isa):
    return pytest.param(Machine(PORTED_COMMAND, isa), id=f"ported-{isa}")


def emulated(isa):
    lacks = pytest.mark.skipif(not EMULATED, reason="`make test-arm` runs Arm under qemu")
    return pytest.param(Machine(EMULATED, isa), id=f"qemu-{isa}", marks=lacks)


@pytest.fixture(scope="module")
def best():
    return Machine(COMMAND, Machine(COMMAND, "").chosen())


@pytest.fixture(scope="module")
def chosen():
    return functools.cache(Machine.chosen)


@pytest.fixture(
    params=[*map(native, NATIVE), *map(emulated, ARM), *map(ported, NATIVE if PORT else [])]
)
def machine(request, chosen):
    """A set may only be passed over on a real CPU that does not list all its compiler flags."""
    machine = request.param
    if chosen(machine) != machine.isa:
        assert machine.program != EMULATED
        assert not CPU.issuperset(FLAGS[machine.isa])
        pytest.skip(f"this CPU lacks {machine.isa}")
    return machine


@pytest.fixture(scope="module", params=CASES, ids=lambda c: f"{c[0].__name__}-{c[1].__name__}")
def case(request, tmp_path_factory):
    build, arithmetic, wanted = request.param
    net, folder = arithmetic(), tmp_path_factory.mktemp("case")
    names = list(build(net))
    model = net.model(names)
    assert set(wanted.split()) <= set(kernels(model))
    onnx.save(model, folder / "model.onnx")
    for name, value in net.feeds.items():
        np.save(folder / f"{name}.npy", value)
    files = [folder / "model.onnx", *(folder / f"{name}.npy" for name in net.feeds)]
    return Case(folder, files, names, build is networks.convnet and isinstance(net, Static))


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    files = [DIGITS / "digits_int8.onnx", DIGITS / "images.npy"]
    return Case(tmp_path_factory.mktemp("digits"), files, ["scores"], is_integer=True)


def contents(x):
    """All that is promised: a NaN's sign and payload are not."""
    same_nan = np.where(np.isnan(x), x.dtype.type("nan"), x) if x.dtype.kind == "f" else x
    return x.dtype, x.shape, same_nan.tobytes()


def assert_same_bytes(case, machine, best):
    plain = machine if machine.program == EMULATED else Machine(COMMAND, "portable")
    expected = case.run(best if case.is_integer or machine.isa != "portable" else plain, 1)
    assert len(np.unique(np.concatenate([x[np.isfinite(x)] for x in expected]))) > 50
    for threads in THREADS:
        results = zip(case.names, case.run(machine, threads), expected, strict=True)
        differing = [name for name, got, wanted in results if contents(got) != contents(wanted)]
        assert not differing, f"with {threads} threads: {' '.join(differing)}"


def test_same_bytes(case, machine, best):
    assert_same_bytes(case, machine, best)


def test_trained_model(digits, machine, best):
    assert_same_bytes(digits, machine, best)
