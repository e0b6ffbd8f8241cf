"""Parameters of the pools over regions of interest, which are given as boxes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .arrays import LAYOUTS, Array, Shape, require_float, spatial_axes, spatial_size, with_sizes
from .errors import flag, integer, invalid, one_of, positive
from .params import Ints, Params, per_axis
from .profiles import Profile, as_profile

ROI_LAYOUTS = tuple(layout for layout in LAYOUTS if len(layout) == 4)
BOX_COLUMNS = 5  # the batch item, then x1, y1, x2 and y2


@dataclass(frozen=True, init=False)
class Roi(Params):
    """Each box is multiplied by `scale`, and cut into `size` bins along (H, W).

    Only `roi_align` reads `samples`, its points along each axis of a bin, and `aligned`.
    """

    size: Shape
    scale: float
    samples: int
    aligned: bool
    layout: str
    takes_several = True

    def __init__(
        self,
        size: Ints,
        scale: float = 1.0,
        samples: int = 0,
        aligned: bool = True,
        layout: str = "BCHW",
        profile: str | Profile = "canonical",
    ) -> None:
        one_of("layout", layout, ROI_LAYOUTS)
        self._store(
            size=per_axis("size", size, layout),
            scale=positive("scale", scale),
            samples=integer("samples", samples, minimum=0),
            aligned=flag("aligned", aligned),
            layout=layout,
            profile=as_profile(profile),
        )

    def output_shape(self, shape: Sequence[Sequence[int]]) -> Shape:
        """Return the output's shape. `shape` lists the shapes of x and of the boxes."""
        if len(shape) != 2 or np.shape(shape[1]) != (2,) or shape[1][1] != BOX_COLUMNS:
            raise invalid("shapes", shape, "must be those of x, and of boxes, which is (n, 5)")
        x, (count, _) = shape
        if min(self.size) < 1:  # An invalid call has bypassed __init__.
            raise invalid("size", self.size, "must be at least 1")
        if min(spatial_size(x, self.layout)) < 1 or (count and not x[0]):
            raise invalid("shape", tuple(x), "needs a cell, and a batch item for the boxes")
        return with_sizes(x, (0, *spatial_axes(self.layout)), (count, *self.size))

    def require_arrays(self, x: Array, boxes: Array) -> Shape:
        """Check x and the boxes, and return the output's shape."""
        shape = self.output_shape([x.shape, boxes.shape])
        require_float("x", x)
        require_float("boxes", boxes)
        values = boxes.astype(np.float64)
        if not np.isfinite(values).all():
            raise invalid("boxes", values.tolist(), "must be finite")
        items = values[:, 0]
        if ((items < 0) | (items >= len(x)) | (items % 1 != 0)).any():
            raise invalid("boxes", items.tolist(), f"must each name one of {len(x)} batch items")
        return shape
