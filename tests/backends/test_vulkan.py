"""Vulkan's GLSL runs as it is written, and what cannot run is named."""

import numpy as np
import pytest
from support.counting import open_rig

from poolcert.backends import Shader, Unavailable
from poolcert.backends.gl_runtime.errors import CompileError
from poolcert.backends.vulkan_runtime.dialect import is_for_vulkan
from poolcert.reference import InvalidParameter

vulkan = pytest.mark.needs("vulkan", "glslangValidator", "spirv-cross")
rig = pytest.fixture(open_rig, name="rig")

OUTPUT = "layout(binding = 0) buffer Y { float y[]; };"


@pytest.fixture
def shader(tmp_path):
    def shader(top, body="", **options):
        (tmp_path / "k.comp").write_text(
            f"#version 450\n{top}\n{OUTPUT}\nvoid main() {{ {body} }}\n"
        )
        return Shader(tmp_path / "k.comp", **options)

    return shader


def output(shader, size=1, buffers=(), **uniforms):
    y = np.zeros(size, np.float32)
    shader.run({0: y, **dict(buffers)}, 1, uniforms)
    return y.tolist()


BLOCK = """struct Axis { int size; vec2 pads[2]; };
layout(push_constant) uniform Parameters { uint n; ivec3 v; Axis axes[2]; int grid[2][3]; } p;"""
READ = "y[0] = p.n; y[1] = p.v.z; y[2] = p.axes[1].pads[1].x; y[3] = p.grid[1][0];"


@vulkan
def test_push_constants_are_set_by_name_and_are_0_if_omitted(shader):
    kernel = shader(BLOCK, READ)
    values = {"n": 7, "p.v": (1, 2, -3), "axes[1].pads": [[1, 2], [4.5, 6]], "grid": range(6)}
    assert output(kernel, 4, **values) == [7, -3, 4.5, 3]
    assert output(kernel, 4, n=np.float64(2)) == [2, 0, 0, 0]
    assert output(kernel, 4, p=np.arange(26, dtype=np.int32))[:2] == [0, 6]


@vulkan
@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"n": -1}, "must fit uint32"),
        ({"n": 1.5}, "must fit uint32"),
        ({"v": (1, 2)}, "needs 3 numbers"),
        ({"gird": 1}, "did you mean 'grid'"),
        ({"axes": 1}, r"such as 'axes\[0\].size'"),
        ({"p": np.int32([1])}, "takes 104 bytes"),
    ],
)
def test_a_value_that_does_not_fit_is_refused(shader, values, words):
    with pytest.raises(InvalidParameter, match=words):
        output(shader(BLOCK, READ), 4, **values)


@vulkan
def test_sets_uniform_blocks_and_specialisation_constants(shader):
    top = """layout(local_size_x_id = 3) in;
    layout(constant_id = 0) const bool DOUBLES = false;
    layout(set = 2, binding = 0) readonly buffer X { float x[]; };
    layout(set = 1, binding = 0) uniform U { float scales[2]; };"""
    body = "uint i = gl_LocalInvocationID.x; y[i] = x[i] * scales[1] * (DOUBLES ? 2 : 1);"
    kernel = shader(top, body)
    x, y = np.float32([1, 2]), np.zeros(2, np.float32)
    assert output(kernel, 2, {(2, 0): x}, scales=(0, 5)) == [5, 0]
    kernel.run({0: y, (2, 0): x}, 1, {"scales": (0, 5), "DOUBLES": True, 3: 2})
    assert y.tolist() == [10, 20]


@vulkan
def test_narrow_types_come_through_an_include(shader, tmp_path):
    extension = "#extension GL_EXT_shader_explicit_arithmetic_types : require"
    blocks = "layout(binding = 1) buffer H { float16_t h[]; };"
    blocks += "layout(binding = 2) buffer B { int8_t b[]; };"
    (tmp_path / "types.glsl").write_text(f"{extension}\n{blocks}\n")
    top = '#extension GL_GOOGLE_include_directive : require\n#include "types.glsl"'
    kernel = shader(top, "y[0] = h[2] + b[2]; y[1] = h.length(); y[2] = b.length();")
    buffers = {1: np.float16([0, 0, 1.5]), 2: np.int8([0, 0, -4])}
    assert output(kernel, 3, buffers) == [-2.5, 3, 3]


@vulkan
@pytest.mark.parametrize(
    ("top", "words"),
    [
        (
            "#extension GL_EXT_of_the_future : require",
            r"k.comp:2: .* no extension GL_EXT_of_the_future",
        ),
        ("layout(binding = 1, r32f) uniform image2D picture;", "the image or sampler picture"),
        ("layout(binding = 1) buffer X { float x[]; } xs[2];", "an array of buffers, X"),
        ("layout(push_constant) uniform P { float a[2000]; };", "8000 bytes of push constants"),
    ],
)
def test_what_cannot_run_is_named(shader, top, words):
    with pytest.raises(Unavailable, match=words):
        output(shader(top, api="vulkan"))


@vulkan
def test_a_compiler_s_error_has_the_author_s_line(shader):
    with pytest.raises(CompileError, match=r"k.comp:5: error: 'missing' : undeclared"):
        output(shader(BLOCK, "y[0] = missing;"))


@vulkan
def test_branches_are_counted(rig):
    text = f"""#version 450
        #extension GL_EXT_control_flow_attributes : require
        layout(push_constant) uniform P {{ uint n; }};
        {OUTPUT} layout(local_size_x_id = 0) in; shared float tile[gl_WorkGroupSize.x];
        void main() {{
            [[unroll]] for (uint i = 0; i < n; i++) {{
                #pragma unroll
                if (i > 1) y[0] += tile[0] = 1;
            }}
        }}"""
    kernel = Shader(rig.write("k.comp", text))
    assert rig.run(lambda n: output(kernel, n=n), (3,)) == [[1]]
    assert rig.branches("k.comp") == {6: [3, 1], 8: [1, 2]}


@pytest.mark.needs("moderngl")
@pytest.mark.parametrize(
    ("top", "expected"),
    [
        ("layout(push_constant) uniform P { int n; };", True),
        ("layout(std430, set=0, binding=1) buffer X { int x[]; };", True),
        ("#ifdef VULKAN\nlayout(push_constant) uniform P { int n; };\n#endif", False),
        ("// layout(push_constant) would do too\nuniform int n;", False),
        ("layout(binding = 1) uniform P { layout(offset = 4) int n; };", False),
    ],
)
def test_the_api_is_told_from_the_code(shader, top, expected):
    assert is_for_vulkan(shader(top).variant) == expected
