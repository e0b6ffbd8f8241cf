"""Shader accepts what an adapter's author would write, and skips nothing in silence."""

import itertools
import os
import pickle
import runpy
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from poolcert.backends import Shader, shader_programs
from poolcert.backends.gl_runtime.context import gl_device
from poolcert.backends.gl_runtime.errors import ShaderError
from poolcert.backends.gl_runtime.source import Origin
from poolcert.backends.shader import source_for
from poolcert.reference import InvalidParameter

gl = pytest.mark.gl

TEMPLATE = """#version {version}
layout(local_size_x = 1) in;
layout(std430, binding = 0) buffer X {{ float x[]; }};
layout(std430, binding = 1) buffer Y {{ float y[]; }};
{top}
void main() {{
    uint i = gl_GlobalInvocationID.x;
    {body}
}}
"""


@pytest.fixture
def write(tmp_path):
    def write(body="y[i] = 2.0 * x[i];", top="", version="430"):
        path = tmp_path / "kernel.comp"
        path.write_text(TEMPLATE.format(body=body, top=top, version=version))
        return path

    return write


def floats(*values):
    return np.array(values, np.float32)


def result(shader, uniforms=None, more=None):
    """y[0], for x = [3]."""
    y = floats(0)
    shader.run({0: floats(3), 1: y, **(more or {})}, 1, uniforms=uniforms)
    return y[0]


@gl
@pytest.mark.parametrize("version", ["430", "430 core", "310 es"])
@pytest.mark.parametrize("groups", [2, (2,), [2, 1], (2, 1, 1), np.int64(2), np.ceil(1.5)])
def test_writes_land_in_place(write, version, groups):
    y = floats(7, 7, 7)
    Shader(write(version=version)).run({0: floats(1, 2, 3), 1: y}, groups)
    assert y.tolist() == [2, 4, 7]


@gl
def test_views_are_seen_in_c_order(write):
    x, y = floats([1, 2], [3, 4]), np.zeros((2, 4), np.float32)
    Shader(write()).run({0: x.T, 1: y[:, ::2]}, 4)
    assert y.tolist() == [[2, 0, 6, 0], [4, 0, 8, 0]]


@gl
def test_one_array_at_two_bindings(write):
    x = floats(1, 2)
    Shader(write()).run({1: x, 0: x}, 2)
    assert x.tolist() == [2, 4]


@gl
def test_inputs_keep_their_bits(write):
    bits = [0x7FA00001, 0xFFC12345, 1, 0x80000000]
    x = np.array(bits, np.uint32).view(np.float32)
    Shader(write()).run({0: x, 1: np.zeros(4, np.float32)}, 4)
    assert x.view(np.uint32).tolist() == bits


@gl
def test_read_only_arrays_can_only_be_read(write):
    shader, frozen, y = Shader(write()), np.broadcast_to(np.float32(3), 2), floats(0, 0)
    shader.run({0: frozen, 1: y}, 2)
    assert y.tolist() == [6, 6]
    with pytest.raises(ShaderError, match="binding 1, which has a read-only array"):
        shader.run({0: y, 1: frozen}, 2)


@gl
def test_an_odd_number_of_halves(write):
    y = np.zeros(4, np.float16)
    Shader(write("y[i] = x[i];")).run({0: np.array([1, 2, 3], np.float16), 1: y[:3]}, 2)
    assert y.tolist() == [1, 2, 3, 0]


@gl
def test_empty_arrays(write):
    shader, y = Shader(write("y[0] = float(x.length());")), floats(7)
    shader.run({0: floats(), 1: floats()}, 0)
    shader.run({0: floats(), 1: y}, 1)
    assert y[0] == 0


@gl
def test_a_binding_that_is_left_out_keeps_nothing_from_before(write):
    shader, y = Shader(write()), floats(7)
    result(shader)
    shader.run({1: y}, 1)
    assert y[0] == 0
    with pytest.raises(ShaderError, match="binding 1, which has no array"):
        shader.run({0: floats(1)}, 1)
    with pytest.raises(InvalidParameter, match="binding=2: no block has it, and X at 0"):
        shader.run({1: y, 2: floats(1)}, 1)


@gl
@pytest.mark.parametrize(
    ("buffers", "groups", "error", "message"),
    [
        ({}, 1 << 31, ShaderError, "this device allows"),
        ({}, (1, 1, 1 << 31), ShaderError, "a GPU allows 65,535 along y and z"),
        ({}, -1, InvalidParameter, "groups=-1"),
        ({}, 1.5, InvalidParameter, "groups=1.5"),
        ({}, (1, 1, 1, 1), InvalidParameter, "three axes"),
        (
            {0: np.broadcast_to(np.uint8(0), 1 << 40)},
            1,
            ShaderError,
            "bytes in the array at binding 0",
        ),
        ({0: [1.0]}, 1, InvalidParameter, "must be a numpy array"),
        ({9999: floats(1)}, 1, InvalidParameter, "binding=9999"),
    ],
)
def test_what_cannot_run_raises(write, buffers, groups, error, message):
    with pytest.raises(error, match=message):
        Shader(write()).run({0: floats(1), 1: floats(1), **buffers}, groups)
    assert result(Shader(write())) == 6


@gl
def test_a_gl_error_raises(write):
    shader = Shader(write())
    result(shader)
    with gl_device() as device:
        device.gl.enable_direct(0xFFFF)
    with pytest.raises(ShaderError, match="GL_INVALID_ENUM"):
        result(shader)
    assert result(shader) == 6


@gl
@pytest.mark.parametrize(
    ("defines", "expected"),
    [
        ({"V": -1}, 4),
        ({"V": np.int64(2)}, 1),
        ({"V": np.float32(0.5)}, 2.5),
        ({"V": "(1 + 1)"}, 1),
        ({"V": True}, 2),
        ({"V": False}, 3),
        ({"V": None}, 2),
        ({"V": -np.inf}, np.inf),
        ({"V": "ivec2(PAIR).y", "PAIR": (1, 2)}, 1),
        (["V"], 2),
        (["V=3"], 0),
    ],
)
def test_defines(write, defines, expected):
    assert result(Shader(write("y[0] = x[0]-V;"), defines=defines)) == expected


@gl
def test_a_macro_does_not_reach_into_a_number(write):
    top = "#define SCALE(f, e1) (f * 0.5f * 1e1 * 1.f + e1)"
    assert result(Shader(write("y[0] = SCALE(x[0],\n 1.0);", top))) == 16


@gl
@pytest.mark.parametrize(("version", "expected"), [("310 es", 310), ("430", -430)])
def test_the_macros_that_glsl_defines(write, version, expected):
    top = "#ifdef GL_ES\n#define SIGN +\n#else\n#define SIGN -\n#endif"
    assert result(Shader(write("y[0] = float(SIGN __VERSION__);", top, version))) == expected


@gl
def test_extensions(write):
    top = "#if defined(GL_ARB_compute_shader) && !defined(GL_none)\n#define V 1.0\n#endif"
    version = "430\n#extension GL_ARB_compute_shader : enable"
    assert result(Shader(write("y[0] = V;", top, version))) == 1


@gl
def test_includes(write, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/far.h").write_text("#pragma once\r\nfloat far() { return 1.0; } // × 1")
    (tmp_path / "near.h").write_text('#include "far.h"\nfloat near() { return far() + 1.0; }')
    path = write("y[0] = near();", '#include "near.h"\n#include <far.h>')
    assert result(Shader(path, include_dirs=[tmp_path / "lib"])) == 2
    with pytest.raises(ShaderError, match=r"near\.h:1: .*far\.h"):
        result(Shader(path))


@gl
@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("/* two\nlines */\n\nfloat f() { return nothing; }", r"bad\.h:4: .*nothing"),
        ("#line 90\n#define A \\\n nothing\nfloat f() { return A; }", r"bad\.h:4: .*nothing"),
        ("float f() { return 1.0; }\n#error no size", r"bad\.h:2: .*no size"),
        ('#include "bad.h"', r"bad\.h:1: .*cycle"),
        ("// fine\n", r"kernel\.comp:8: "),
    ],
)
def test_errors_name_the_file_and_line(write, tmp_path, header, message):
    (tmp_path / "bad.h").write_text(header)
    with pytest.raises(ShaderError, match=message):
        result(Shader(write("y[0] = f();", '#include "bad.h"')))


def test_a_relative_path(write, tmp_path, monkeypatch):
    path, adapter = write(), tmp_path / "adapter.py"
    adapter.write_text("from poolcert.backends import Shader\nshader = Shader('kernel.comp')")
    assert runpy.run_path(str(adapter))["shader"].variant.path == str(path)
    with pytest.raises(FileNotFoundError, match=r"kernel\.comp"):
        Shader("kernel.comp")
    monkeypatch.chdir(tmp_path)
    assert Shader("kernel.comp").variant.path == str(path)


UNIFORMS = """
uniform float scale = 1.0;
uniform ivec2 pair;
uniform uint sizes[4];
uniform bool negate;
uniform int unused;
#ifdef OTHER
uniform int elsewhere;
#endif
"""
USES = "y[0] = (x[0] * scale + float(pair.y) + float(sizes[1])) * (negate ? -1.0 : 1.0);"


@gl
@pytest.mark.parametrize(
    ("uniforms", "expected"),
    [
        ({"scale": 2}, 6),
        ({"scale": np.float16(0.5)}, 1.5),
        ({"scale": np.array(2.0)}, 6),
        ({"pair": (1, np.int64(2))}, 5),
        ({"pair": [1.0, 2.0]}, 5),
        ({"sizes": np.arange(4)}, 4),
        ({"sizes": ((0, 5), (0, 0))}, 8),
        ({"sizes": [9]}, 3),
        ({"negate": np.True_}, -3),
        ({"unused": 1, "elsewhere": 1}, 3),
    ],
)
def test_uniforms_hold_for_one_run(write, uniforms, expected):
    shader = Shader(write(USES, UNIFORMS))
    assert result(shader, uniforms) == expected
    assert result(shader) == 3


@gl
@pytest.mark.parametrize(
    ("uniforms", "message"),
    [
        ({"scael": 1}, "did you mean 'scale'"),
        ({"scale": (1, 2)}, "needs 1 number"),
        ({"scale": "big"}, "must fit a float"),
        ({"pair": 1}, "needs 2 numbers"),
        ({"pair": (1, 2.5)}, "must fit an int"),
        ({"sizes": (0, -1)}, "must fit a uint"),
        ({"sizes": [0] * 5}, "needs 4 numbers"),
        ({"sizes[1]": 1}, "such as 'sizes'"),
    ],
)
def test_wrong_uniforms(write, uniforms, message):
    with pytest.raises(InvalidParameter, match=message):
        result(Shader(write(USES, UNIFORMS)), uniforms)


@gl
def test_a_uniform_block(write):
    top = "layout(std140, binding = 2) uniform Params { int count; float scale; } params;"
    shader = Shader(write("y[0] = float(params.count) * params.scale;", top))
    values = np.array((4, 0.5), [("count", "i4"), ("scale", "f4")])
    assert result(shader, more={2: values}) == 2
    assert result(shader, {"Params": values}) == 2
    assert result(shader, {"params": struct.pack("if", 4, 2)}) == 8
    with pytest.raises(InvalidParameter, match="needs an array at binding 2"):
        result(shader)
    with pytest.raises(InvalidParameter, match="give all of 'Params' as one array"):
        result(shader, {"count": 1})
    with pytest.raises(InvalidParameter, match="takes 16 bytes, and its array has 0"):
        result(shader, {"Params": floats()})


@gl
def test_uniform_blocks_without_bindings(write):
    top = "".join(f"layout(std140) uniform {name.upper()} {{ float {name}; }};" for name in "abc")
    shader = Shader(write("y[0] = x[0] + a - b;", top))
    assert result(shader, {"A": floats(10), "B": floats(1)}) == 12


@gl
def test_programs_are_cached_until_the_file_changes(write, monkeypatch):
    path = write()
    result(Shader(path))
    with monkeypatch.context() as patch:
        patch.delattr(shader_programs, "GlProgram")
        assert result(Shader(path)) == 6
    assert result(Shader(write("y[0] = 1.0;"))) == 1


@gl
def test_a_program_that_left_the_cache_is_built_again(write, monkeypatch):
    monkeypatch.setattr(shader_programs, "_programs", type(shader_programs._programs)())
    monkeypatch.setattr(shader_programs, "_PROGRAMS_KEPT", 1)
    shaders = [Shader(write("y[0] = V;"), {"V": value}) for value in (1.0, 2.0)]
    assert [result(shader) for shader in shaders * 2] == [1, 2, 1, 2]


@gl
def test_a_shader_can_be_pickled_and_shared_by_threads(write):
    shader = Shader(write())
    result(shader)
    with ThreadPoolExecutor(3) as pool:
        copies = itertools.repeat(pickle.loads(pickle.dumps(shader)), 30)
        assert set(pool.map(result, copies)) == {6}


@gl
def test_the_callers_own_context_stays_current(write):
    import moderngl

    own = moderngl.create_context(standalone=True, backend="egl", require=430)
    buffer = own.buffer(b"mine")
    assert result(Shader(write())) == 6
    assert buffer.read() == b"mine"
    own.__exit__(None, None, None)
    own.release()


@gl
def test_a_rewritten_source_runs_with_a_buffer_of_its_own(write):
    path, counter = write(), np.zeros(1, np.uint32)
    with gl_device() as device:
        source = source_for(Shader(path).variant, device.extensions)
        statement = source.text.splitlines().index("y[i] = 2.0 * x[i];")
        assert source.origins[statement] == Origin(str(path), 8)
        declaration = "layout(std430, binding = 7) buffer Hits { uint hits; }; void main() {"
        text = source.text.replace("void main() {", f"{declaration} atomicAdd(hits, 1u);")
        buffers = {0: floats(1, 2), 1: floats(0, 0), 7: counter}
        shader_programs.dispatch(replace(source, text=text), device, buffers, 2, {})
    assert counter[0] == 2


@pytest.mark.parametrize(
    ("hide", "package"),
    [
        ("sys.modules['moderngl'] = None", "pip install moderngl"),
        pytest.param("os.environ['GLCONTEXT_LINUX_LIBEGL'] = 'none.so'", "libegl1", marks=gl),
    ],
)
def test_unavailable_names_what_to_install(write, hide, package):
    script = f"""
import os, sys
from poolcert.backends import Shader, Unavailable, load
shader = Shader({os.fspath(write())!r})
assert not {{"moderngl", "pcpp"}} & set(sys.modules)
{hide}
for use in (lambda: shader.run({{}}, 1), lambda: load("gl")):
    try:
        use()
    except Unavailable as reason:
        print(reason)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).count(package) == 2
