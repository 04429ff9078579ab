"""The installed library, and the parts of the C API that Python does not use."""

import contextlib
import ctypes
import os
import re
import shlex
import subprocess
import threading
from ctypes import byref, c_float, c_int64, c_size_t, c_void_p

import numpy as np
import pytest
from helpers import ROOT, declare, make_model, node, parse
from onnx import helper

import lonnx

EXAMPLE = ROOT / "examples" / "embed"
DIGITS = ROOT / "examples" / "digits" / "digits_int8.onnx"
MOST_LIBRARY_BYTES = 3_000_000
INVALID_ARGUMENT, CANCELLED = 1, 8


def output_of(*arguments, **variables):
    return subprocess.check_output(list(map(str, arguments)), text=True, env=os.environ | variables)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installed tree that has been moved."""
    folder = tmp_path_factory.mktemp("installed")
    output_of("cmake", "--install", ROOT / "build", "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def shared_library(prefix):
    return next(prefix.rglob("liblonnx.so"))


def test_example_builds_with_find_package(prefix, tmp_path):
    output_of("cmake", "-S", EXAMPLE, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", tmp_path)
    lonnx.compile(DIGITS, tmp_path / "digits.lnx")
    for model in (DIGITS, tmp_path / "digits.lnx"):
        assert output_of(tmp_path / "predict", model) == "1\n"


@pytest.mark.parametrize("static", [[], ["--static"]])
def test_example_builds_with_pkg_config(shared_library, tmp_path, static):
    folder, program = shared_library.parent, tmp_path / "predict"
    query = ["pkg-config", "--cflags", "--libs", *static, "lonnx"]
    flags = shlex.split(output_of(*query, PKG_CONFIG_PATH=str(folder / "pkgconfig")))
    if static:
        flags[flags.index("-llonnx")] = "-l:liblonnx.a"
    output_of("cc", "-std=c11", "-Wall", "-Werror", EXAMPLE / "predict.c", "-o", program, *flags)
    assert output_of(program, DIGITS, LD_LIBRARY_PATH="" if static else str(folder)) == "1\n"


def symbols(*arguments):
    listing = output_of("nm", "--defined-only", "--extern-only", *arguments)
    return set(re.findall(r"^\w+ \w (\S+)$", listing, re.MULTILINE))


def test_only_the_public_functions_are_exported(prefix, shared_library):
    headers = "".join(path.read_text() for path in (prefix / "include" / "lonnx").iterdir())
    declared = set(re.findall(r"^LNX_API[^;(]*\b(lnx_\w+)\(", headers, re.MULTILINE))
    assert symbols("--dynamic", shared_library) == declared
    assert not [s for s in symbols(shared_library.with_suffix(".a")) if not s.startswith("lnx_")]


def test_shared_library_has_a_soname_and_needs_only_libc(shared_library):
    dynamic = output_of("readelf", "--dynamic", shared_library, LC_ALL="C")
    assert re.findall(r"SONAME.*\[(.*)\]", dynamic) == ["liblonnx.so.0"]
    needed = set(re.findall(r"NEEDED.*\[lib(\w+)", dynamic))
    assert needed <= {"c", "m", "dl", "pthread"}


def test_library_takes_only_exact_functions_from_libm(shared_library):
    """The others differ from system to system. src/base/elementary.h replaces them."""

    def names(which, library):
        return set(
            re.findall(r" (\w+)(?:@.*)?$", output_of("nm", "-D", which, library), re.MULTILINE)
        )

    exact = r"(ceil|copysign|fabs|floor|fma|fmax|fmin|fmod|frexp|i?logb|ldexp|nearbyint|nextafter"
    exact += r"|l*rint|l*round|scalbn|sqrt|trunc)f?"
    libm = output_of("cc", "-print-file-name=libm.so.6").strip()
    taken = names("--undefined-only", shared_library) & names("--defined-only", libm)
    assert "fmod" in taken
    assert not [name for name in taken if not re.fullmatch(exact, name)]


def test_stripped_library_is_small(shared_library, tmp_path):
    output_of("strip", "-o", tmp_path / "stripped.so", shared_library)
    assert (tmp_path / "stripped.so").stat().st_size <= MOST_LIBRARY_BYTES


class Context:
    """A context of the shared library, for a model with one float32 input."""

    def __init__(self, model):
        self.api = ctypes.CDLL(str(ROOT / "build" / "liblonnx.so"))
        self.api.lnx_context_output.restype = self.api.lnx_tensor_data.restype = c_void_p
        self.error = ctypes.create_string_buffer(4096)
        self.model, self.handle = c_void_p(), c_void_p()
        data = model.SerializeToString()
        assert not self.call("model_open_memory", data, len(data), None, byref(self.model))
        assert not self.call("context_create", self.model, byref(self.handle))

    def call(self, name, *arguments):
        wide = [c_size_t(each) if isinstance(each, int) else each for each in arguments]
        return getattr(self.api, f"lnx_{name}")(*wide, self.error)

    def set_output(self, index, array):
        address, size = (None, 0) if array is None else (array.ctypes.data, array.nbytes)
        return self.call("context_set_output", self.handle, index, address, size)

    def output_address(self, index):
        tensor = self.api.lnx_context_output(self.handle, c_size_t(index))
        return self.api.lnx_tensor_data(c_void_p(tensor))

    def run(self, x):
        tensor, dims = c_void_p(), (c_int64 * x.ndim)(*x.shape)
        assert not self.call("tensor_wrap", 1, x.ndim, dims, x.ctypes.data, byref(tensor))
        assert not self.call("context_set_input", self.handle, b"x", tensor)
        self.api.lnx_tensor_destroy(tensor)
        return self.call("context_run", self.handle)

    def set_cancelled(self, cancelled):
        self.api.lnx_context_set_cancelled(self.handle, cancelled)

    def close(self):
        self.api.lnx_context_destroy(self.handle)
        self.api.lnx_model_close(self.model)


def test_every_sort_of_output_reaches_the_callers_buffer():
    nodes = [
        node("Neg", ["x"], ["made"]),
        node("Abs", ["made"], ["twice"]),
        node("Flatten", ["twice"], ["view"]),
        node("Shape", ["x"], ["shape"]),
    ]
    names = ["made", "twice", "view", "shape", "x", "fixed"]
    fixed = np.float32([7, 8])
    model = make_model(nodes, {"x": (np.float32, ["n"])}, names, {"fixed": fixed})
    buffers = [np.zeros(41, np.int64 if name == "shape" else np.float32)[1:] for name in names]
    with contextlib.closing(Context(model)) as context:
        for index, buffer in enumerate(buffers):
            assert not context.set_output(index, buffer)
        for size in (5, 5, 40, 0, 3):
            x = np.arange(size, dtype=np.float32) + size
            assert not context.run(x)
            for index, expected in enumerate([-x, x, x, [size], x, fixed]):
                np.testing.assert_array_equal(buffers[index][: len(expected)], expected)
                assert context.output_address(index) == buffers[index].ctypes.data

        assert context.run(np.ones(41, np.float32)) == INVALID_ARGUMENT
        assert b'"made" is float32[41] and needs 164 bytes' in context.error.value
        assert context.set_output(len(names), buffers[0]) == INVALID_ARGUMENT
        assert not context.set_output(0, None)
        buffers[0][:] = 0
        assert not context.run(np.ones(4, np.float32))
        assert not buffers[0].any()


@pytest.mark.parametrize(
    "step",
    [
        "y = Concat<axis = 0>(first, x)",
        """y = If(yes) <then_branch = t () => (float[] a) { a = Concat<axis = 0>(first, x) },
                        else_branch = e () => (float[] b) { b = Neg(x) }>""",
        """y = Loop(trips, "") <body = b (int64 i, bool c) => (bool c, float row) {
            before = Sub(i, one) row = Gather(x, before)
        }>""",
        """y = Loop(one, "", x) <body = b (int64 i, bool c, float[] v) => (bool c, float[] w) {
            w = Concat<axis = 0>(first, v)
        }>""",
    ],
    ids=["step", "branch", "stack", "state"],
)
def test_an_output_may_be_the_next_input(step):
    model = parse(f"""g (float[N] x) => (float[] y, float[] old) {{
        one = Constant<value = int64 {{1}}>()
        last = Constant<value = int64[1] {{-1}}>()
        first = Gather(x, last)
        size = Size(x)
        trips = Add(size, one)
        yes = Less(one, size)
        {step}
        old = Neg(x)
    }}""")

    def output(index, size):
        return np.ctypeslib.as_array((c_float * size).from_address(context.output_address(index)))

    x = expected = np.arange(20_000, dtype=np.float32)
    with contextlib.closing(Context(model)) as context:
        for turn in range(6):
            context.set_cancelled(turn == 3)  # A failed run frees memory, but not the input's.
            assert context.run(x) == (CANCELLED if turn == 3 else 0)
            if turn != 3:
                np.testing.assert_array_equal(output(1, len(x)), -expected)
                expected = np.append(expected[-1], expected)
                x = output(0, len(expected))
                np.testing.assert_array_equal(x, expected)


def test_another_thread_cancels_an_endless_loop():
    flag = (np.bool_, [])
    ports = [declare("trip", (np.int64, [])), declare("on", flag), declare("a", (np.float32, [1]))]
    body = helper.make_graph([], "body", ports, ports[1:])
    nodes = [node("Cast", ["x"], ["go"], to=9), node("Loop", ["", "go", "x"], ["y"], body=body)]
    with contextlib.closing(Context(make_model(nodes, {"x": (np.float32, [1])}, ["y"]))) as context:
        timer = threading.Timer(0.05, context.set_cancelled, [1])
        timer.start()
        assert context.run(np.float32([1])) == CANCELLED
        timer.join()
        assert context.run(np.float32([0])) == CANCELLED
        context.set_cancelled(0)
        assert not context.run(np.float32([0]))
