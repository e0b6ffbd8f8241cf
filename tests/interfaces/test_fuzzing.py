"""Any input to a parser gives a result or a short error, in bounded time and memory.

FUZZ_SECONDS=600 runs each for that long, with new examples.
"""

import json
import os
import re
import resource
import signal
import time
from contextlib import contextmanager, suppress

import psutil
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import CHECKOUT, STORED
from support.onnx_graphs import model_of, node

from poolcert.backends.gl_runtime.declarations import declared_blocks
from poolcert.backends.gl_runtime.errors import ShaderError
from poolcert.backends.gl_runtime.source import Variant
from poolcert.backends.languages import GLSL
from poolcert.conformance import Case
from poolcert.conformance.diagnosis.known_deviations import read_known
from poolcert.conformance.models import onnx_nodes, read_model
from poolcert.conformance.ops.conditions import meets
from poolcert.conformance.probes.glsl.indices import accesses
from poolcert.conformance.probes.glsl.places import ExpandedPlaces
from poolcert.conformance.probes.glsl.statements import walk

SECONDS = float(os.environ.get("FUZZ_SECONDS", 0))
MOST_SECONDS, MOST_BYTES = 20, 2 << 30
NUMBERS = [0, 1, -1, 2, 3, 7, 300, 65537, 2**24, 2**31, -(2**31), 2**62, 2**63 - 1, -(2**63)]
NUMERALS = [*map(str, NUMBERS), "9" * 30, "1.5", "nan", "inf", "1e400", "²", "٣"]


class Overran(BaseException):
    pass


@contextmanager
def bounded():
    def overran(*details):
        raise Overran

    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(
        resource.RLIMIT_AS, (psutil.Process().memory_info().vms + MOST_BYTES, limits[1])
    )
    handler = signal.signal(signal.SIGPROF, overran)
    signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)  # processor time, whatever the load
    try:
        yield
    except Overran:
        raise AssertionError("it does not end") from None
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)
        resource.setrlimit(resource.RLIMIT_AS, limits)


def fuzz(inputs, parse, refusal=ValueError, then=lambda parsed: None):
    """`then` uses what was accepted, and may not raise at all."""
    outcomes = set()

    @settings(
        max_examples=2000 if SECONDS else 150,
        derandomize=not SECONDS,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(inputs)
    def attempt(one):
        with bounded():
            try:
                parsed, message = parse(one), ""
            except refusal as error:
                parsed, message = None, str(error)
            outcomes.add(bool(message))
            assert len(message) < 1000
            if not message:
                then(parsed)

    end = time.monotonic() + SECONDS
    attempt()
    while time.monotonic() < end:
        attempt()
    assert False in outcomes, "no input was valid, so little was tried"


@st.composite
def edited(draw, samples, words):
    """A valid text, with some of its tokens replaced, added, repeated or left out."""
    tokens = re.findall(r"\d+|[^\W\d]+|\s+|.", draw(st.sampled_from(samples)))
    numerals, other = st.sampled_from(NUMERALS), st.sampled_from(words) | st.text(max_size=3)
    for _ in range(draw(st.integers(0, 4))):
        places = [at for at, token in enumerate(tokens) if token.isdigit()]
        if places and draw(st.booleans()):
            tokens[draw(st.sampled_from(places))] = draw(numerals)
        else:
            at = draw(st.integers(0, len(tokens)))
            added = [draw(other)] * draw(st.sampled_from([1, 1, 1, 0, 2, 2000]))
            tokens[at : at + draw(st.integers(0, 3))] = added
    return "".join(tokens)


def saved(path, text):
    path.write_bytes(text.encode(errors="surrogatepass"))
    return path


def test_case_ids():
    ids = [line.split()[1] for line in (STORED / "case-ids.txt").read_text().splitlines()]
    words = [*"/,:@x+=.-", "..", "none", "true", "scalar", "/view=stepped.", "/values=", "/pads="]
    words += ["/profile=a:", "/axis=", "/norm=", "/dilation=", "literal", "int8", "bool"]

    def use(case):
        assert Case.from_id(case.id).id == case.id
        if case.work < 20_000:
            case.expected(case.arrays())
            assert case.traits

    fuzz(edited([one for one in ids if len(one) < 300], words), Case.from_id, then=use)


def test_athena_cards(tmp_path):
    cards = "MAXPOOL2D\n INPUT_SHAPE = 8 6 3\n POOL_SIZE = 2 3\n STRIDE = 2\nEND MAXPOOL2D\n"
    cards += (
        "FULL || [1, 2]\n NUM = 3\nEND FULL\nAVGPOOL3D\n INPUT_SHAPE = 4 4 4\n 2\nEND AVGPOOL3D\n"
    )
    words = ["\n", "\r\n", "=", "END ", "AVGPOOL1D", "STRIDE", "!", ",", "[", " ", "\0"]
    fuzz(edited([cards], words), lambda text: read_model(saved(tmp_path / "net.txt", text)))


def test_known_deviations(tmp_path):
    sample = (STORED / "known.toml").read_text()
    values = st.recursive(
        st.sampled_from([*NUMBERS, 1.5, True, "", "nan", "overhang", "crash", "BCHW"]),
        lambda inner: st.lists(inner, max_size=3),
        max_leaves=5,
    )
    keys = [
        "kinds",
        "class",
        "version",
        *(f"params.{one}" for one in ("kernel", "pads", "norm", "x")),
    ]
    lines = st.builds(
        lambda k, v: f"{sample}\n{k} = {json.dumps(v)}", st.sampled_from(keys), values
    )
    words = [*'[]{}="\n,.', "[[deviation]]\n", "params", "1979-05-27", "\ufeff"]

    def use(entries):
        for entry in entries:
            assert meets(Case.from_id(entry.witness), entry.signature.when)
            assert entry.conditions

    texts = edited([sample], words) | lines
    fuzz(texts, lambda text: read_known(saved(tmp_path / "known.toml", text)), then=use)


def test_glsl(tmp_path):
    pytest.importorskip("pcpp")
    from poolcert.backends.gl_runtime.preprocessor import preprocess

    plain = (CHECKOUT / "examples" / "shader" / "max_pool.comp").read_text()
    macros = """#version 430
    #define TWICE(a) (a + a)
    #if defined(A) && B > 2 << 1
    shared float t[4][2];
    #else
    const int n = 3;
    #endif
    void main() {
        do { switch (TWICE(n)) { case 1: break; default: t[n][1]++; } } while (n > 1 ? a : b);
    }
    """
    words = [
        *"(){}[]?:;,#\\\n!",
        "&&",
        "||",
        "/*",
        "##",
        "if",
        "else",
        "for",
        "do",
        "case",
        "switch",
    ]
    words += ["\n#if ", "\n#endif\n", "\n#define ", '\n#include "s.comp"\n', "\n#elif ", "buffer"]
    words += ["shared", "TWICE(", "\n#undef ", "\n#pragma ", "\n#version ", "<<", "/", "defined"]

    def read(text):
        return preprocess(Variant(str(saved(tmp_path / "s.comp", text)), (), ()), frozenset())

    def use(expansion):
        source = expansion.source
        declared_blocks(source.text)
        with suppress(RecursionError):  # the probe reports the file as not measured
            table = walk(ExpandedPlaces(expansion, dict.fromkeys(source.files, "s"), ()), GLSL)
            table.accesses = accesses(source.text)
            assert len(table.rewritten(traced=True)) >= len(source.text)

    fuzz(edited([plain, macros], words), read, ShaderError, use)


@st.composite
def onnx_files(draw):
    number = st.sampled_from(NUMBERS) | st.integers(-2, 4)
    numbers = st.lists(number, min_size=1, max_size=4)
    names = "kernel_shape strides pads dilations axis axes ceil_mode auto_pad p starts ends split"
    value = numbers | st.just([2, 2]) | number | st.sampled_from(["SAME_UPPER", "VALID", 1.5])
    kinds = [*sorted(onnx_nodes._TRANSLATIONS), "Shape", "Range", "ConstantOfShape", "Tile", "Pow"]
    tensors, nodes = ["x", "a", "b"], []
    for index in range(draw(st.integers(1, 3))):
        attributes = draw(st.dictionaries(st.sampled_from(names.split()), value, max_size=3))
        kind = draw(st.sampled_from(kinds))
        attributes = {"kernel_shape": [2, 2], **attributes} if "Pool" in kind else attributes
        inputs = draw(st.lists(st.sampled_from([*tensors[::-1], ""]), min_size=1, max_size=4))
        nodes.append(node(kind, ",".join(inputs), f"y{index}", **attributes))
        tensors.append(f"y{index}")
    shape = draw(
        st.just([2, 3, 5, 4]) | st.lists(number | st.sampled_from(["h", None]), max_size=5)
    )
    opset = draw(st.sampled_from([1, 9, 13, 18, 22, 99]))
    model = model_of(nodes, shape, opset, a=draw(numbers | number), b=draw(numbers))
    data = bytearray(model.SerializeToString())
    for _ in range(draw(st.sampled_from([0, 0, 0, 1, 3]))):
        data[draw(st.integers(0, len(data) - 1))] = draw(st.integers(0, 255))
    return bytes(data)


def test_onnx_layers(tmp_path):
    def read(data):
        (tmp_path / "net.onnx").write_bytes(data)
        return read_model(tmp_path / "net.onnx")

    fuzz(onnx_files(), read)


def test_an_empty_batch_is_as_much_work_as_its_windows():
    assert Case.from_id("max_pool/float32/0x2x16777216x4/ramp.0/kernel=2").work == 2**27
