"""Fourier transforms and the operators on strings."""

import itertools

import numpy as np
import pytest

CLOSE = {"rtol": 1e-4, "atol": 1e-4}


def words(*values):
    return np.array(values, object)


@pytest.mark.parametrize("length", [None, 4, 11])
def test_dft(agree, rng, length):
    length = length and np.int64(length)
    real, complex_ = (rng.standard_normal((2, 7, 6, n)).astype(np.float32) for n in (1, 2))
    agree("DFT", 17, [real, length], onesided=1, **CLOSE)
    agree("DFT", 17, [complex_, length], axis=-2, inverse=1, **CLOSE)
    agree("DFT", 20, [complex_, length, np.int64(1)], **CLOSE)


@pytest.mark.parametrize("length", [1, 5, 8, 13])
def test_inverse_of_one_sided_dft_follows_numpy(ours, rng, length):
    parts = rng.standard_normal((2, 5, 2))
    (y,) = ours("DFT", 20, [parts, np.int64(length)], onesided=1, inverse=1)
    np.testing.assert_allclose(y[..., 0], np.fft.irfft(parts @ [1, 1j], length), atol=1e-12)


@pytest.mark.parametrize("onesided", [0, 1])
def test_stft(agree, rng, onesided):
    signal = rng.standard_normal((2, 50, 1)).astype(np.float32)
    window = rng.random(12, np.float32)
    agree("STFT", 17, [signal, np.int64(5), window], onesided=onesided, **CLOSE)
    agree("STFT", 17, [signal, np.int64(7), None, np.int64(9)], onesided=onesided, **CLOSE)


def test_windows_and_mel_bands(agree):
    for op_type, periodic in itertools.product(["HannWindow", "BlackmanWindow"], [0, 1]):
        agree(op_type, 17, [np.int32(9)], periodic=periodic, **CLOSE)
    agree("MelWeightMatrix", 17, [*np.int64([20, 400, 16000]), *np.float32([20, 7600])])


def test_string_concat_broadcasts_both_ways(agree):
    agree("StringConcat", 20, [words(["a"], ["ß"]), words("", "x", "yz")])


@pytest.mark.parametrize("delimiter", ["", " ", "--"])
def test_string_split(agree, delimiter):
    text = words("a b  c", "  d--e----f ", "", "--", "g")
    agree("StringSplit", 20, [text], outputs=2, delimiter=delimiter)
    agree("StringSplit", 20, [text], outputs=2, delimiter=delimiter, maxsplit=1)


@pytest.mark.parametrize("action", ["NONE", "LOWER", "UPPER"])
def test_string_normalizer(agree, action):
    text = words(["The", "École", "the", "ПРИВЕТ", "two words"])
    for sensitive in (0, 1):
        node = {"case_change_action": action, "is_case_sensitive": sensitive, "locale": "C.UTF-8"}
        agree("StringNormalizer", 10, [text], stopwords=["the", "привет"], **node)


def test_regex_full_match(agree):
    text = words("ab12", "a.b", "", "AB", "a\nb", "a b")
    for pattern in [r"[a-z]+\d{2}", r"a[.]b|", r"a.b", r"(?:[[:upper:]])*", r"^\w\s\S$"]:
        agree("RegexFullMatch", 20, [text], pattern=pattern)


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
def test_tf_idf(agree, rng, mode):
    tokens, pool = rng.integers(0, 3, (3, 12)), [0, 2, 0, 1, 2, 2, 1, 0, 1]
    node = {
        "mode": mode,
        "ngram_counts": [0, 2, 6],
        "ngram_indexes": [0, 1, 2, 3, 4],
        "weights": [0.5, 2.0, 3.0, 4.0, 5.0],
        "max_gram_length": 3,
        "max_skip_count": 2,
    }
    agree("TfIdfVectorizer", 9, [tokens], pool_int64s=pool, min_gram_length=1, **node)
    text, pool = tokens[0].astype(str).astype(object), list(map(str, pool))
    agree("TfIdfVectorizer", 9, [text], pool_strings=pool, min_gram_length=2, **node)
