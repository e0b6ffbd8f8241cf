"""The headless OpenGL context on which all shaders of this process run."""

import ctypes
import os
import threading
from functools import cache
from importlib import import_module
from typing import Any

from ..errors import Unavailable
from .errors import ShaderError

# The Debian packages that provide OpenGL through EGL, even without a GPU.
_PACKAGES = "libegl1 libgl1 libegl-mesa0 libgl1-mesa-dri"
# EGL's constants for a context's draw surface and its read surface.
_EGL_DRAW, _EGL_READ = 0x3059, 0x305A
_opening = threading.Lock()


class GlDevice:
    """An OpenGL context. Any thread may use it, but only inside `with device:`.

    A call on a context that is not current does nothing and reports nothing, so the context is made
    current each time. The caller's own context, if there is one, is restored afterwards.
    """

    def __init__(self) -> None:
        try:
            import moderngl

            import_module("pcpp")
        except ImportError as error:
            fix = "run: pip install moderngl pcpp"
            raise Unavailable(f"{error.name or error} is not installed; {fix}") from error
        try:
            self._egl = _load_egl()
            self._callers_context = self._current_context()
            settings: dict[str, Any] = {"backend": "egl"}
            self.gl: Any = moderngl.create_context(require=430, standalone=True, **settings)
        except Exception as error:  # glcontext raises the base class
            reason = f"no OpenGL 4.3 through EGL ({error}); on Debian or Ubuntu, run: apt install"
            raise Unavailable(f"{reason} {_PACKAGES}") from error

        self.info: dict[str, Any] = self.gl.info
        self.extensions = frozenset(self.gl.extensions)
        self.bindings: int = self.info["GL_MAX_SHADER_STORAGE_BUFFER_BINDINGS"]
        self.largest_buffer: int = self.info["GL_MAX_SHADER_STORAGE_BLOCK_SIZE"]
        self.most_groups: tuple[int, ...] = self.info["GL_MAX_COMPUTE_WORK_GROUP_COUNT"]
        self.moderngl_version: str = vars(moderngl)["__version__"]  # not in its stubs
        self._handle = self._egl.eglGetCurrentContext()
        self._pid = os.getpid()
        self._lock = threading.Lock()
        # Asking for limits that this driver lacks leaves errors behind.
        self.gl.clear_errors()
        self._restore_callers_context()

    def __enter__(self) -> "GlDevice":
        if os.getpid() != self._pid:
            raise ShaderError("OpenGL hangs in a forked process; start it with the spawn method")
        self._lock.acquire()
        self._callers_context = self._current_context()
        self.gl.__enter__()
        if self._egl.eglGetCurrentContext() != self._handle:
            self._lock.release()
            raise ShaderError("EGL cannot make its context current; does this thread use GLX?")
        return self

    def __exit__(self, *exception: object) -> None:
        self._restore_callers_context()
        self._lock.release()

    def new_buffer(self, data: bytes) -> Any:
        return self.gl.buffer(data)

    def raise_any_error(self, path: str) -> None:
        """Raise ShaderError if OpenGL has recorded an error. `path` names the shader."""
        error = self.gl.error
        if error != "GL_NO_ERROR":
            self.gl.clear_errors()
            raise ShaderError(f"{path}: OpenGL reported {error}")

    def _current_context(self) -> tuple[int | None, ...]:
        """Return the arguments of eglMakeCurrent that restore this thread's context, or ()."""
        context = self._egl.eglGetCurrentContext()
        if not context:
            return ()
        surfaces = map(self._egl.eglGetCurrentSurface, (_EGL_DRAW, _EGL_READ))
        return (self._egl.eglGetCurrentDisplay(), *surfaces, context)

    def _restore_callers_context(self) -> None:
        self.gl.__exit__(None, None, None)
        if self._callers_context:
            self._egl.eglMakeCurrent(*self._callers_context)


def gl_device() -> GlDevice:
    """Return the device, opening it on first use. Raise Unavailable if there is no OpenGL."""
    with _opening:
        return _open()


@cache
def _open() -> GlDevice:
    return GlDevice()


def _load_egl() -> ctypes.CDLL:
    """Load libEGL, to save and restore a context that is not moderngl's."""
    # The variable is glcontext's, so that both load the same library.
    egl = ctypes.CDLL(os.environ.get("GLCONTEXT_LINUX_LIBEGL") or "libEGL.so.1")
    for getter in (egl.eglGetCurrentContext, egl.eglGetCurrentDisplay, egl.eglGetCurrentSurface):
        getter.restype = ctypes.c_void_p
    egl.eglMakeCurrent.argtypes = [ctypes.c_void_p] * 4
    return egl
