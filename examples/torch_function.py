"""An average pool with torch's signature, as a sum of shifted slices."""

import torch


def avg_pool2d(x, kernel_size: int, stride: int | None = None, padding: int = 0):
    if stride is None:
        stride = kernel_size
    padded = torch.nn.functional.pad(x.float(), [padding] * 4)
    rows, columns = ((size - kernel_size) // stride + 1 for size in padded.shape[2:])
    total = padded.new_zeros(*x.shape[:2], rows, columns)
    for i in range(kernel_size):
        band = padded[:, :, i::stride][:, :, :rows]
        total = total + band.unfold(3, kernel_size, stride).sum(-1)
    return (total / kernel_size**2).to(x.dtype)
