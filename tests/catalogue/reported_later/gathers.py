"""Reported faults of gathers and their gradients."""

import numpy as np

from poolcert import reference

from ..entries import fault
from ..plain import Kernel
from .broadcasts import in_memory_order


def is_expanded(indices):
    """Whether one stored index stands for a whole row of the last axis."""
    return indices.size > 0 and indices.shape[-1] > 1 and indices.strides[-1] == 0


@fault("gather_elements", dtypes=("float32", "float64"), strided=True)
class ExpandedIndexGathersFromFirstItem(Kernel):
    """In float64, an expanded index that picks one row of each batch item reads them all from the
    first item (pytorch/pytorch#151978). A path for rows of whole 16-byte vectors is assumed.
    """

    def gather_elements(self, indices):
        x = self.x
        picks_a_row = x.ndim == 3 and self.p.axis % 3 == 1 and indices.shape[1] == 1
        in_vectors = x.dtype == np.float64 and indices.shape[-1] % 2 == 0
        if picks_a_row and in_vectors and is_expanded(indices):
            x = np.broadcast_to(x[:1], x.shape)
        return self.store(reference.gather_elements(x, indices, self.p))


@fault("gather_elements_backward", strided=True)
class ScatterReadsExpandedIndexAsDense(Kernel):
    """The adding scatter's path for rank 2 reads an expanded index as if it were contiguous
    (flagos-ai/Torch-FL#349). Memory past the index is taken to hold zeros.
    """

    def gather_elements_backward(self, indices, dy):
        if indices.ndim == 2 and is_expanded(indices):
            indices = in_memory_order(indices)
        return self.store(reference.gather_elements_backward(self.x, indices, dy, self.p))


@fault("pack_indices", validates=True)
class EmptyAxisSkipsIndexCheck(Kernel):
    """Indices into an axis of size 0 are not checked, and the output is left as it was allocated
    (pytorch/pytorch#70675).
    """

    def pack_indices(self):
        shape, axis = list(self.x.shape), self.p.axis
        if -len(shape) <= axis < len(shape) and shape[axis] == 0:
            shape[axis] = len(self.p.indices)
            return self.backend.empty(tuple(shape), self.x.dtype)
        return self.store(reference.pack_indices(self.x, self.p))
