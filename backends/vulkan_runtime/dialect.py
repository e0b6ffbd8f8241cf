"""Tells a shader that was written for Vulkan from one for OpenGL."""

import re
from functools import lru_cache
from pathlib import Path

from ..gl_runtime.errors import CompileError
from ..gl_runtime.source import Variant
from ..paths import stamps, with_includes

# What only Vulkan's GLSL has: its layout qualifiers, its 8 and 16-bit types, and the extensions
# that a shader cannot do without.
_ONLY_IN_VULKAN = re.compile(
    r"\blayout\s*\([^)]*\b(push_constant|constant_id|local_size_[xyz]_id|set\s*=)"
    r"|\b(u?int(8|16)_t|float16_t|[fiu](8|16)vec\d)\b"
    r"|#\s*extension\s+GL_(GOOGLE_|KHR_(vulkan|shader_subgroup|memory_scope)"
    r"|EXT_(shader_explicit_arithmetic|control_flow|scalar_block|buffer_reference"
    r"|shader_atomic_float))\w*\s*:\s*require"
)


def is_for_vulkan(variant: Variant) -> bool:
    """Return whether a shader uses something that OpenGL's GLSL lacks.

    A shader that keeps all such code under `#ifdef VULKAN` is valid for OpenGL too, and runs there.
    """
    files = _files_of(variant.path, variant.include_dirs, stamps([variant.path]))
    # Preprocessing is slow, so the text as written is searched first.
    in_defines = any(_ONLY_IN_VULKAN.search(text) for _, text in variant.defines)
    if not (in_defines or _may_be_for_vulkan(files, stamps(files))):
        return False
    return _is_for_vulkan_once_expanded(variant, stamps(files))


# In each of these caches, `stamp` makes an edited file miss.


@lru_cache(maxsize=256)
def _files_of(path: str, include_dirs: tuple[str, ...], stamp: object) -> tuple[str, ...]:
    return tuple(with_includes([path], include_dirs))


@lru_cache(maxsize=256)
def _may_be_for_vulkan(files: tuple[str, ...], stamp: object) -> bool:
    texts = (Path(file).read_text("utf-8-sig", "replace") for file in files)
    return any(map(_ONLY_IN_VULKAN.search, texts))


@lru_cache(maxsize=1024)
def _is_for_vulkan_once_expanded(variant: Variant, stamp: object) -> bool:
    try:
        from ..gl_runtime.preprocessor import preprocess

        return bool(_ONLY_IN_VULKAN.search(preprocess(variant, frozenset()).source.text))
    except ImportError:
        return True  # pcpp is optional, and the device will say how to install it.
    except CompileError:
        return True  # The shader may have an #error for any API but Vulkan.
