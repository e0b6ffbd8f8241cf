"""Results for the tests of the report writers."""

import hashlib
from dataclasses import replace

from poolcert.reports.condition import Condition
from poolcert.reports.record import (
    Branch,
    Comparison,
    Counts,
    Deviation,
    Drawing,
    Finding,
    Function,
    Incident,
    LayerResult,
    Line,
    OpResult,
    Result,
    Shown,
    Signature,
    SourceFile,
    Symptom,
    Tile,
    Witness,
)

KERNEL = '''
def average(cells, width):
    """The mean of a window,
    or 0 for an empty one."""
    if width == 53:
        return 0.0
    if width < 0:  # pragma: no cover
        raise ValueError("negative")
    total = sum(cells) if cells else 0
    return total / width


def unused():
    return 1
'''
CASE_ID = "avg_pool:1x1x2x3:float32:k2x2:s2x2:ceil:values=1,2,3,4,5,6"
HOSTILE = "</script></title><script>window.hacked=1</script>[/red]\"'&]]>\x00\x1b[31m\ud800"


def kernel_source():
    width = [Branch(0, "`width == 53` is true"), Branch(54, "`width == 53` is false", CASE_ID)]
    cells = [Branch(53, "`cells` is true", CASE_ID), Branch(1, "`cells` is false", "empty")]
    lines = [
        Line(2, 1),
        Line(5, 54, width),
        Line(6, 0),
        Line(7, 54, [Branch(0), Branch(54)], excluded=True),
        Line(8, 0, excluded=True),
        Line(9, 54, cells),
        Line(10, 54),
        Line(13, 1),
        Line(14, 0),
    ]
    digest = hashlib.sha256(KERNEL.encode()).hexdigest()
    return SourceFile("kernel.py", lines, text=KERNEL, sha256=digest, location="src/kernel.py")


def library_source(max_calls=0):
    """A file in which max_pool is not under test."""
    text = "".join(
        f"int {name}(int n) {{\n    if (n > 1) return n / 2; else return n;\n}}\n"
        for name in ("avg_pool", "max_pool")
    )
    taken = [Branch(123_450, "condition falls through", CASE_ID), Branch(6, "condition jumps")]
    others = [Branch(max_calls, "condition falls through"), Branch(0, "condition jumps")]
    lines = [Line(2, 123_456, taken), Line(5, max_calls, others)]
    functions = [Function("avg_pool", 1, 1, 3, 123_456), Function("max_pool", 4, 4, 6, max_calls)]
    return SourceFile("pool.c", lines, "c", text, functions=functions)


def ceil_finding(number=1):
    rows = [
        [
            Tile("", "padding", False),
            Tile(a, "cell", False),
            Tile(b, "cell", False),
            Tile(c, "cell", True),
            Tile("", "overhang", True),
        ]
        for a, b, c in ("123", "456")
    ]
    return Finding(
        op="avg_pool",
        kind="value",
        case_id=CASE_ID,
        shapes=[[1, 1, 2, 3]],
        params={"kernel": [2, 2], "ceil_mode": True},
        traits=["ceil_mode", "overhang"],
        explanation='matches overhang="count", as in the genix profile',
        reproducer=f"findings/{number}.py",
        dtype="float32",
        message="y[0, 0, 0, 1] is 2.25, but should be 4.5",
        call="Pool(kernel=(2, 2), ceil_mode=True)",
        conditions="only with ceil_mode and overhang",
        failing=1200,
        arrays=[
            Shown("x", [1, 1, 2, 3], list("123456")),
            Shown("expected", [1, 1, 1, 2], ["3", "4.5"], [1]),
            Shown("got", [1, 1, 1, 2], ["3", "2.25"], [1]),
        ],
        drawing=Drawing("The window of y[0, 0, 0, 1]", rows),
        replay=f"poolcert replay mine.py {CASE_ID}",
        script="raise SystemExit(1)\n",
        known_entry='[[deviation]]\nop = "avg_pool"\nwith = ["overhang"]\n',
    )


def pooling_op():
    pairs = {
        "passed": [[900, 0, 0], [0, 0, 0], [0, 0, 0]],
        "failed": [[3, 3, 0], [3, 3, 0], [0, 0, 0]],
        "unsupported": [[7, 0, 7], [0, 0, 0], [7, 0, 7]],
    }
    traits = ["padded", "overhang", "nan"]
    return OpResult("avg_pool", Counts(9000, 1200, 7), traits, pairs, ["dilated"], {"no NaN": 7})


def failed_result(findings=1):
    return Result(
        "mine",
        "failed",
        counts=Counts(14000, 1200, 7, 12),
        reasons=["avg_pool is wrong in 1,200 cases"],
        findings=[ceil_finding(number + 1) for number in range(findings)],
        coverage=[kernel_source()],
        ops=[pooling_op(), OpResult("max_pool", Counts(5000, known=12))],
        deviations=[Deviation("max_pool", "NaN is dropped", "with nan", "max_pool:nan", 12)],
        spec="mine.py",
        level="quick",
        filters={"dtype": ["float32"]},
        options={"device": "cpu 0"},
        dtypes=["float32"],
        layouts=["BCHW", "BHWC"],
        profiles={"canonical": {}, "genix": {"overhang": "count"}},
        environment={"python": "3.11.7", "numpy": "2.4.6"},
        seconds=4.25,
    )


def ranked_result():
    """Three findings, of which the first spans two ops, with a baseline and a model."""
    crash = replace(
        ceil_finding(1),
        op="max_pool",
        kind="crash",
        title="segmentation fault at pool.c:2",
        severity="unsafe",
        network="ResNet-50",
        failing=616,
        conditions="only with leftover and lowest_window",
        backtrace=["avg_pool at pool.c:2"],
        against_baseline="new",
        witnesses=[
            Witness("max_pool", "max_pool/a", 600),
            Witness("avg_pool", "avg_pool/b", 16, ["padded"]),
        ],
    )
    overhang = replace(
        ceil_finding(2),
        title="The divisor counts the overhang",
        severity="ordinary",
        against_baseline="unchanged",
        witnesses=[Witness("avg_pool", CASE_ID, 1200, ["padded", "overhang"])],
    )
    twin = replace(overhang, op="lp_pool", witnesses=[], resembles=2, reproducer="findings/3.py")
    passing = OpResult("reshape", Counts(9), ["padded"], {"passed": [[9]]})
    failing = [OpResult(op, Counts(5000, 616)) for op in ("max_pool", "lp_pool")]
    return replace(
        failed_result(),
        backend="ranked",
        counts=Counts(19_009, 2432, 7),
        findings=[crash, overhang, twin],
        ops=[passing, pooling_op(), *failing],
        coverage=[library_source()],
        baseline=Comparison(fixed=["NaN wins every window"], lost=["pool.c:5 condition jumps"]),
        model="resnet.onnx",
        layers=[
            LayerResult(
                "pool1", "MaxPool", "failed", "", "1x64x112x112", ["max_pool"], Counts(3, 616)
            ),
            LayerResult("roi", "RoiAlign", "not usable", "poolcert has no such op"),
        ],
    )


def certified_result(name="good", **fields):
    source = SourceFile("good.py", [Line(1, 9, [Branch(4), Branch(5)])], text="y = a or b\n")
    defaults = {"coverage": [source], "ops": [OpResult("avg_pool", Counts(9))]}
    return Result(name, "certified", counts=Counts(9), **defaults | fields)


def wide_result(ops=45, traits=50):
    names = [f"trait_{number}" for number in range(traits)]
    matrix = [[(row * column * 37) % 1100 for column in range(traits)] for row in range(traits)]
    each = [OpResult(f"op_{n}", Counts(5000), names, {"passed": matrix}) for n in range(ops)]
    return certified_result("wide", ops=each)


def hostile_result():
    """A result in which every text that a user can influence tries to be markup."""
    text = HOSTILE
    shown = [Shown(text, [2], [text, text], [0])]
    finding = Finding(text, "error", text, [[2]], {text: text}, [text], arrays=shown)
    finding = replace(
        finding, **{name: text for name, value in vars(finding).items() if value == ""}
    )
    finding = replace(
        finding,
        reproducer="findings/1.py",
        history=[text],
        layers=[text],
        against_baseline="new",
        backtrace=[text],
        witnesses=[Witness(text, text, 1, [text])] * 2,
        drawing=Drawing(text, [[Tile(text, "cell", True)]]),
        signatures=[Signature(text, Condition(), Symptom(("error",), (text,)), text, text)],
    )
    lines = [Line(1, 1, [Branch(1, text, text), Branch(0, text)])]
    sources = [
        SourceFile(f"../{language}{text}", lines, language, f"# {text}\n// {text}\n", text)
        for language in ("python", "glsl", text)
    ]
    sources[0].functions = [Function(text, 2, 2, 2)]
    return Result(
        f"../{text}",
        "failed",
        meanings={text: text},
        absent={text: [text]},
        baseline=Comparison([text], [text], [text], [text]),
        unexplained=[Incident(text, text, [text])],
        reasons=[text],
        findings=[finding],
        coverage=[*sources, SourceFile(text, unmeasured=text)],
        adapter_only=text,
        ops=[OpResult(text, Counts(1), [text], {"passed": [[1]]}, [text], {text: 1})],
        deviations=[Deviation(text, text, text, text, nature=text, source=text)],
        spec=text,
        level=text,
        filters={text: [text]},
        options={text: text},
        dtypes=[text],
        layouts=[text],
        profiles={text: {text: text}},
        environment={text: text},
    )
