"""Adapters whose only branches are rare conditions, in each language that is measured.

Run it to print how many of those branches are taken with and without the search.
"""

import sys
import tempfile
from pathlib import Path

from poolcert.conformance.planning.settings import Settings
from poolcert.conformance.runner.engine import execute
from poolcert.conformance.runner.plan import prepare
from poolcert.reports.totals import branch_totals

ADAPTER = """\
import numpy as np

from poolcert import reference
from poolcert.backends import Backend, Library, Shader

{kernel}


class Guarded(Backend):
    def avg_pool(self, x, p):
        y = reference.avg_pool(x, p)
        batch, channels, _, width = x.shape
        sizes = (batch, channels, width, y.shape[3], p.kernel[0], p.stride[1], p.pads[1][0])
        return y + np.float32(fault(*sizes))
"""
PYTHON = """
def fault(batch, channels, width, out_w, kernel, stride, pad):
    if width == 53 and stride == 4:
        return 1
    if batch == 11:
        if kernel == 9:
            if pad == 7:
                return 2
    if channels % 19 == 18 and out_w > 40:
        return 3
    return 0
"""
BRACES = """
int fault(int batch, int channels, int width, int out_w, int kernel, int stride, int pad) {
    if (width == 53 && stride == 4) return 1;
    if (batch == 11) {
        if (kernel == 9) {
            if (pad == 7) return 2;
        }
    }
    if (channels % 19 == 18 && out_w > 40) return 3;
    return 0;
}
"""
SHADER = f"""#version 430
layout(local_size_x = 1) in;
layout(std430, binding = 0) buffer Sizes {{ int s[]; }};
{BRACES}
void main() {{
    s[0] = fault(s[0], s[1], s[2], s[3], s[4], s[5], s[6]);
}}
"""
RUN_SHADER = """
SHADER = Shader("fault.comp")


def fault(*sizes):
    buffer = np.array(sizes, np.int32)
    SHADER.run({0: buffer}, 1)
    return buffer[0]
"""
LANGUAGES = {
    "python": (PYTHON, {}),
    "numba": (f"import numba\n\n@numba.njit{PYTHON}", {}),
    "glsl": (RUN_SHADER, {"fault.comp": SHADER}),
    "c": ('fault = Library(["fault.c"]).fault', {"fault.c": BRACES}),
}


def certify_guarded(language, folder, **settings):
    kernel, files = LANGUAGES[language]
    for name, text in {**files, "guarded.py": ADAPTER.format(kernel=kernel)}.items():
        Path(folder, name).write_text(text)
    return execute(prepare(Path(folder, "guarded.py"), Settings(**settings)))


if __name__ == "__main__":
    for language in sys.argv[1:] or LANGUAGES:
        for search in (False, True):
            with tempfile.TemporaryDirectory() as folder:
                result = certify_guarded(language, folder, search=search)
            totals = branch_totals(result)
            print(
                f"{language}, search={search}: {totals.taken}/{totals.total} branches, "
                f"{len(result.findings)} findings, {result.counts.judged:,} cases "
                f"({result.searched:,} from the search)"
            )
