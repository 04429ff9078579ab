"""What each kind of model is asked to do, on real text, photos and speech."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from tokenizers import Tokenizer

from bench import photos
from bench.arrays import Array, Feed
from bench.engines import Session, onnxruntime_session
from bench.suite.files import downloaded

MINILM = "Xenova/all-MiniLM-L6-v2"
WHISPER = "Xenova/whisper-tiny"
VOICE = ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")

TEXTS = [
    "The ferry leaves at dawn, and the road to the harbour is closed for the winter.",
    (
        "A compiler turns a program that people can read into one that a processor can run, and a "
        "good one says clearly what it could not understand. It also says where, so that the "
        "author can find the fault without reading the whole program again."
    ),
]
# The first text, as eSpeak's phonemes.
PHONEMES = "ðə fˈɛɹi lˈiːvz æt dˈɔːn, ænd ðə ɹˈoʊd tə ðə hˈɑːɹbɚɹ ɪz klˈoʊzd fɚðə wˈɪntɚ."  # noqa: RUF001
WHISPER_PROMPT = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]


@dataclass(frozen=True)
class Workload:
    run: Callable[[Session], list[Array]]
    feed: Feed  # Of one typical run of the model, for its memory and its profile.
    next_feed: Feed | None = None  # For a decoder: the step after that one.


def single_run(feed: Feed, outputs: Sequence[str] | None = None) -> Workload:
    return Workload(lambda session: session.run(outputs, feed), feed)


def tokenizer(repository: str) -> Tokenizer:
    return Tokenizer.from_file(str(downloaded(repository, "tokenizer.json")))


def sentences(_: Path) -> Workload:
    padding = tokenizer(MINILM)
    padding.enable_padding()
    batch = padding.encode_batch(TEXTS)
    return single_run(
        {
            "input_ids": np.array([each.ids for each in batch], np.int64),
            "attention_mask": np.array([each.attention_mask for each in batch], np.int64),
            "token_type_ids": np.array([each.type_ids for each in batch], np.int64),
        }
    )


def photo(size: int) -> Workload:
    return single_run({"pixel_values": photos.crops(1, size, photos.TEST_SEED)})


def voice_settings() -> tuple[dict[str, list[int]], int]:
    """Return the phonemes' ids and the sample rate."""
    settings = json.loads(downloaded(VOICE[0], f"{VOICE[1]}.json").read_text(encoding="utf-8"))
    return settings["phoneme_id_map"], settings["audio"]["sample_rate"]


def phonemes(_: Path) -> Workload:
    """Both noise scales are zero, so the speech is the same in every run."""
    table = voice_settings()[0]
    ids = [number for symbol in f"^{'_'.join(['', *PHONEMES, ''])}$" for number in table[symbol]]
    return single_run(
        {
            "input": np.array([ids], np.int64),
            "input_lengths": np.array([len(ids)], np.int64),
            "scales": np.array([0, 1, 0], np.float32),
        }
    )


@cache
def speech() -> Workload:
    """Whisper's features of the voice's sentence."""
    from transformers import WhisperFeatureExtractor  # noqa: PLC0415 (it loads torch)

    voice = downloaded(*VOICE)
    wave = phonemes(voice).run(onnxruntime_session(voice, 0))[0].ravel()
    extractor = WhisperFeatureExtractor.from_pretrained(WHISPER)
    rate = extractor.sampling_rate
    positions = np.arange(0, len(wave), voice_settings()[1] / rate)
    resampled = np.interp(positions, np.arange(len(wave)), wave)
    features = extractor(resampled, sampling_rate=rate, return_tensors="np").input_features
    return single_run({"input_features": features}, ["last_hidden_state"])


def decoding(path: Path, prompt: list[int], count: int, context: Feed) -> Workload:
    """Generate tokens with a KV cache, and return the steps' logits as one output.

    Every engine is fed onnxruntime's greedy choices, so that one near tie cannot part their texts.
    """
    reference = onnxruntime_session(path, 0, widened=True)
    names = {port.name for port in reference.get_inputs()}
    empty_cache = {
        port.name: np.zeros((1, port.shape[1], 0, port.shape[3]), np.float32)
        for port in reference.get_inputs()
        if port.name.startswith("past_key_values")
    }
    tokens = list(prompt)

    def generate(session: Session, feeds: list[Feed] | None = None) -> list[Array]:
        past: Feed = dict(empty_cache)
        logits: list[Array] = []
        for end in range(len(prompt), len(prompt) + count):
            start = end - 1 if logits else 0
            offered = {
                "input_ids": np.array([tokens[start:end]], np.int64),
                "attention_mask": np.ones((1, end), np.int64),
                "position_ids": np.arange(start, end, dtype=np.int64)[None],
                "use_cache_branch": np.array([start > 0]),
            }
            feed = {name: offered[name] for name in names & offered.keys()} | context | past
            # The encoder's keys and values come from the first step alone.
            renewed = [name for name in past if start == 0 or ".encoder." not in name]
            presents = [name.replace("past_key_values", "present") for name in renewed]
            scores, *values = session.run(["logits", *presents], feed)
            past.update(zip(renewed, values, strict=True))
            logits.append(scores[0, -1])
            if feeds is not None:
                feeds.append(feed)
                tokens.append(int(logits[-1].argmax()))
        return [np.array(logits)]

    feeds: list[Feed] = []
    generate(reference, feeds)
    return Workload(generate, feeds[count // 2], feeds[count // 2 + 1])


def text_generation(repository: str, path: Path) -> Workload:
    return decoding(path, tokenizer(repository).encode(TEXTS[0]).ids, 64, {})


def transcription(path: Path) -> Workload:
    encoder = onnxruntime_session(downloaded(WHISPER, "onnx/encoder_model.onnx"), 0)
    prompt = list(map(tokenizer(WHISPER).token_to_id, WHISPER_PROMPT))
    return decoding(path, prompt, 20, {"encoder_hidden_states": speech().run(encoder)[0]})


def recorded(path: Path) -> Workload:
    """The inputs that lie beside a model, as in ONNX's test cases."""
    files = (path.parent / "test_data_set_0").glob("input_*.pb")
    ordered = sorted(files, key=lambda file: int(file.stem.removeprefix("input_")))
    arrays = [onnx.numpy_helper.to_array(onnx.load_tensor(file)) for file in ordered]
    names = [port.name for port in onnxruntime_session(path, 1).get_inputs()]
    return single_run(dict(zip(names, arrays, strict=True)))
