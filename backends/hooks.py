"""What the suite swaps in while it tests a backend, so that this package never imports it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..reference.arrays import Array

Allocator = Callable[[int | Sequence[int], np.dtype[Any]], Array]

allocate: Allocator = np.empty
