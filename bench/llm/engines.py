"""The three engines behind one calling convention. Each is imported on first use."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.arrays import Array

CAPACITY = 2112  # The cache that the peers allocate: enough for the longest text here.


class Engine(NamedTuple):
    append: Callable[[list[int]], Array]  # Gives the last position's logits.
    rewind: Callable[[int], None]


def open_lonnx(folder: Path, threads: int) -> Engine:
    import lonnx

    options = lonnx.SessionOptions(intra_op_num_threads=threads)
    sequence = lonnx.LanguageModel(folder, options).start()
    return Engine(sequence.append, sequence.rewind)


def open_genai(folder: Path, threads: int) -> Engine:
    import onnxruntime_genai as genai

    config = genai.Config(str(folder))
    options = {"session_options": {"intra_op_num_threads": threads}}
    config.overlay(json.dumps({"model": {"decoder": options}}))
    model = genai.Model(config)
    parameters = genai.GeneratorParams(model)
    parameters.set_search_options(max_length=CAPACITY)
    generator = genai.Generator(model, parameters)

    def append(tokens: list[int]) -> Array:
        generator.append_tokens(np.array(tokens, np.int32))
        return np.ravel(generator.get_logits())

    return Engine(append, generator.rewind_to)


def open_llama(path: Path, threads: int, *, flash_attention: bool) -> Engine:
    """Call the C API, since the package's own class keeps the logits of every position."""
    import llama_cpp as llama
    from llama_cpp._logger import set_verbose

    set_verbose(False)
    llama.llama_backend_init()
    model = llama.llama_model_load_from_file(bytes(path), llama.llama_model_default_params())
    settings = llama.llama_context_default_params()
    settings.n_ctx = settings.n_batch = CAPACITY
    settings.n_threads = settings.n_threads_batch = threads
    settings.flash_attn_type = int(flash_attention)
    context = llama.llama_init_from_model(model, settings)
    vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))

    def append(tokens: list[int]) -> Array:
        array = (llama.llama_token * len(tokens))(*tokens)
        if status := llama.llama_decode(context, llama.llama_batch_get_one(array, len(tokens))):
            raise RuntimeError(f"llama_decode returned {status}")
        return np.ctypeslib.as_array(llama.llama_get_logits_ith(context, -1), [vocabulary])

    def rewind(length: int) -> None:
        llama.llama_memory_seq_rm(llama.llama_get_memory(context), 0, length, -1)

    return Engine(append, rewind)


ENGINES: dict[str, Callable[[Path, int], Engine]] = {
    "lonnx": open_lonnx,
    "genai": open_genai,
    "llama.cpp": partial(open_llama, flash_attention=False),
    "llama.cpp-flash": partial(open_llama, flash_attention=True),
}
