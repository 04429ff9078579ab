"""The string operators, against onnxruntime."""

import random

import numpy as np
import pytest
from helpers import assert_matches_onnxruntime, make_model, node, open_lonnx, run_lonnx

import lonnx


def strings(*items):
    return np.array(items, dtype=object)


def single(op, x, outputs=("y",), **attributes):
    return make_model([node(op, ["x"], outputs, **attributes)], {"x": x}, outputs), {"x": x}


TEXTS = strings(
    *["", "a", "A", "ab", "aB", "abab", "a b", "a\nb", "a\0b", "12", "1.5", "a-]^", "a{,2}", "a.b"],
    *["é", "É", "éa", "ж", "Ж", "日本", "🙂", "_", "\\", "\n", "a\n", "aaa", "a|b", "[:=", "\t"],
)
PATTERNS = [
    *["", "a|", "(ab)*", "(?:a|ab)+?", "a{2,3}", "a{,2}", "a.b", "(?s)a.b", ".", "..", "^a$"],
    *[r"\d+(\.\d+)?", r"\w+", r"\W", r"\S\s\S", r"[^\d\s]+", r"[\D]", "[]a^-]+", "[^a]", "[é-ж]"],
    *["(?i)ab", "a(?i:b)", "(?i)É.?", "(?i)[а-я]", "(?i)[^a]", "[[:alpha:]]+", "[[:^ascii:]]+"],  # noqa: RUF001
    *[r"\x{65e5}本", r"a\x00b", r"\101", r"\Qa.b\E", r"\Qa|b", r"a\b.\bb", r"a\Bb", r"\Aa\z"],
    *["(?P<name>a)b", r"\\", "[[:=]+", r"[^\x00-\x{10FFFF}]", "a$\n", "a\n^b"],
    *["[[:punct:]]+", "()", "a{0}b?", "(a|ab){2,}", "a{1,}b*", "(|a)+", "a|b|ab|", "(a*)*b"],
    *["(?m)a$\n^b", "(?m)^a$", r"(?m)a\z\n", r"(\b|\B|a?){40}", "((a*)*b*){200}"],
]


@pytest.mark.parametrize("pattern", PATTERNS)
def test_patterns_match_as_in_re2(pattern):
    assert_matches_onnxruntime(*single("RegexFullMatch", TEXTS, pattern=pattern))


@pytest.mark.parametrize("pattern", ["[ab ]*a[ab ]{9}", r"[ab ]*(\ba|b)[ab ]{30}"])
def test_patterns_that_outgrow_the_cache_of_states(pattern):
    rng = random.Random(0)
    texts = strings(*("".join(rng.choices("aab ", k=rng.randint(0, 60))) for _ in range(300)))
    assert_matches_onnxruntime(*single("RegexFullMatch", texts, pattern=pattern))


@pytest.mark.parametrize("seed", range(10))
def test_random_patterns_match_as_in_re2(seed):
    rng = random.Random(seed)

    def term(depth):
        if not depth or rng.random() < 0.5:
            return rng.choice(["a", "b", "é", ".", "[^a]", r"\w", r"\n", "^", "$", r"\b"])
        return f"({'|'.join(sequence(depth - 1) for _ in range(rng.randint(1, 3)))})"

    def sequence(depth):
        counts = ["", "", "", "*", "+", "?", "{2}", "{0,2}", "{2,}", "{0}"]
        return "".join(term(depth) + rng.choice(counts) for _ in range(rng.randint(0, 3)))

    texts = strings(*("".join(rng.choices("aabé\n", k=rng.randint(0, 5))) for _ in range(200)))
    for _ in range(20):
        pattern = rng.choice(["", "(?m)", "(?s)"]) + sequence(2)
        assert_matches_onnxruntime(*single("RegexFullMatch", texts, pattern=pattern))


@pytest.mark.parametrize(
    "pattern",
    [
        *[
            r"(a",
            r"a)",
            r"[a",
            r"*a",
            r"a**",
            r"(a)\1",
            r"(?=a)",
            r"\p{L}",
            r"[b-a]",
            r"(a{999}){999}",
        ],
        "(" * 99,
        "(?i)" + r"[\x00-\x{10FFFF}]" * 99,
    ],
)
def test_patterns_that_cannot_be_used(pattern):
    with pytest.raises(lonnx.Error, match=r"RegexFullMatch.*the pattern"):
        open_lonnx(single("RegexFullMatch", TEXTS, pattern=pattern)[0])


@pytest.mark.parametrize("dtype", ["f4", "f8", "i1", "i8", "u8"])
def test_numbers_become_strings(dtype):
    limits = np.iinfo(dtype) if dtype[0] != "f" else None
    x = [limits.min, limits.max] if limits else [0.1, -1e20, 1 / 3, np.nan, -np.inf, np.inf, 2]
    assert_matches_onnxruntime(*single("Cast", np.array(x, dtype), to=8))


def test_strings_become_numbers():
    reals = strings("1e-3", "+INF", "-inf", "NaN", " 2.5")
    assert_matches_onnxruntime(*single("Cast", reals, to=1))
    assert_matches_onnxruntime(*single("Cast", strings("9007199254740993", "-7", "100.5"), to=7))
    with pytest.raises(lonnx.Error, match='"1x" is not a number'):
        run_lonnx(*single("Cast", strings("1x"), to=1))


@pytest.mark.parametrize(
    "attributes", [{}, {"maxsplit": 1}, {"delimiter": ", "}, {"delimiter": " ", "maxsplit": 0}]
)
def test_split(attributes):
    x = strings("a, b, , c", "  d  e f ", "", " ").reshape(2, 2)
    assert_matches_onnxruntime(*single("StringSplit", x, ("y", "counts"), **attributes))


def test_the_normalizer_knows_the_case_of_any_letter():
    x = strings("Été", "ЖУК", "straße")
    model, feeds = single("StringNormalizer", x, stopwords=["ÉTÉ"], case_change_action="LOWER")
    assert list(run_lonnx(model, feeds)[0]) == ["жук", "straße"]


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize("shortest", [1, 2])
def test_ngrams_of_strings(mode, shortest):
    model, feeds = single(
        "TfIdfVectorizer",
        strings(*"abcabxaacb").reshape(2, 5),
        mode=mode,
        min_gram_length=shortest,
        max_gram_length=3,
        max_skip_count=2,
        pool_strings=[*"ac", *"ab", *"cb", *"aa", *"abc"],
        ngram_counts=[0, 2, 8],
        ngram_indexes=[5, 0, 1, 3, 2, 4],
        weights=[0.5, 2.0, 3.0, 4.0, 5.0, 6.0],
    )
    assert_matches_onnxruntime(model, feeds)
