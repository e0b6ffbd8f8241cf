"""The probe for GLSL: runs a copy of each shader with counters in place of the one as shipped.

A variant is a shader with one set of defines, and each is instrumented when it is first dispatched.
A witness is a case that took a branch.
"""

from functools import lru_cache

from ....backends import shader as shaders
from ....backends.gl_runtime.errors import ShaderError
from ....backends.gl_runtime.source import Variant
from ....backends.languages import GLSL
from ....backends.shader import Dispatch
from ....backends.shader_programs import Device, program_for
from ..kernel_files import KernelFiles
from ..model import Named, Position, Site, Tally, keep_nearest
from ..sources import Sources
from .checker import index_checker
from .counted import CountedShader
from .places import ExpandedPlaces
from .statements import walk
from .wrapping import VARIANTS_KEPT


class GlslProbe:
    """Implements `Probe` for GLSL, by taking over the dispatches of every `Shader`."""

    def __init__(self, sources: Sources) -> None:
        self._files = KernelFiles(sources)
        self._witnesses: dict[Site, Named] = {}
        self._notes: dict[str, str] = {}
        self._unmeasured: dict[str, str] = {}
        self._tracing = False
        self._counted_shader = lru_cache(VARIANTS_KEPT)(self._instrument)
        # These two dicts serve as sets that keep their order.
        self._run_in_case: dict[CountedShader, None] = {}
        self._run_since_drain: dict[CountedShader, None] = {}
        self._cut_short: list[str] = []  # paths of shaders that hit the loop limit in this case
        self._operands: dict[Position, tuple[int, int]] = {}
        self._last_operands = self._operands.copy()
        shaders.probe = self.dispatch

    def dispatch(self, dispatch: Dispatch) -> bool:
        """Run the variant with counters. Return False if the caller must run it as shipped."""
        shader = self._counted_shader(dispatch.variant, dispatch.device)
        if shader is None:
            return False
        self._run_in_case[shader] = self._run_since_drain[shader] = None
        operands = shader.dispatch(dispatch, self._tracing)
        if operands is None:
            path = self._files.path_of(dispatch.variant.path, GLSL.name)
            self._cut_short.append(path or min(shader.outlines))
        keep_nearest(self._operands, operands or ())
        return True

    def trace(self, enabled: bool) -> None:
        self._tracing = enabled
        self._operands = {}
        self._last_operands = {}

    def end_case(self, case: Named) -> None:
        """Note the branches that `case` newly took, and any dispatch that could not be counted."""
        for shader in self._run_in_case:
            for site in shader.newly_taken():
                self._witnesses.setdefault(site, case)
        for path in self._cut_short:
            self._notes[path] = (
                "a dispatch is not counted if llvmpipe ends its loops at 65,535 turns"
            )
        self._run_in_case = {}
        self._cut_short = []
        self._last_operands = self._operands
        self._operands = {}

    def comparisons(self) -> dict[Position, tuple[int, int]]:
        return self._last_operands

    def drain_into(self, tally: Tally) -> None:
        for shader in self._run_since_drain:
            tally.add_counts(shader.drain())
            tally.add_outlines(shader.outlines)
        self._files.drain_into(tally)
        tally.witnesses |= self._witnesses
        tally.notes |= self._notes
        tally.unmeasured |= self._unmeasured
        self._witnesses = {}
        self._notes = {}
        self._run_since_drain = {}

    def close(self) -> None:
        shaders.probe = None

    def _instrument(self, variant: Variant, device: Device) -> CountedShader | None:
        """Return a variant with counters, or None if it is not measured or cannot be."""
        from ....backends.gl_runtime.preprocessor import preprocess  # pcpp is optional

        expansion = preprocess(variant, device.extensions)
        paths = {file: self._files.path_of(file, GLSL.name) for file in expansion.source.files}
        measured = list(filter(None, paths.values()))
        if not index_checker(expansion.source, device):
            self._notes |= dict.fromkeys(measured, "its indices could not be checked")
        defined_by_adapter = [name.partition("(")[0] for name, _ in variant.defines]
        try:
            table = walk(ExpandedPlaces(expansion, paths, defined_by_adapter), GLSL)
            shader = CountedShader(expansion.source, table, device) if table.outlines else None
        except (ShaderError, RecursionError) as error:
            program_for(expansion.source, device)  # raises if the fault is the shader's own
            cause = " ".join(str(error).splitlines()[:2][-1:])
            reason = f"cannot be instrumented: {cause}"
            self._unmeasured |= dict.fromkeys(measured, reason)
            return None
        return shader
