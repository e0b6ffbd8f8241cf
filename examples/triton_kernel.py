"""A one-dimensional average pool in Triton, with autotuning."""

import torch
import triton
import triton.language as tl


@triton.autotune([triton.Config({"BLOCK": block}) for block in (16, 64, 256)], key=["outputs"])
@triton.jit
def average(x, y, width, out_width, outputs, kernel, stride, padding, BLOCK: tl.constexpr):
    lane = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    is_output = lane < outputs
    row, start = lane // out_width, lane % out_width * stride - padding
    total = tl.zeros([BLOCK], tl.float32)
    for tap in range(kernel):
        cell = start + tap
        is_real = (cell >= 0) & (cell < width)
        total += tl.load(x + row * width + cell, tl.where(is_output, is_real, False), 0.0)
    tl.store(y + lane, total / kernel, is_output)


def avg_pool1d(x, kernel_size: int, stride: int, padding: int = 0):
    assert x.is_cuda
    out_width = (x.shape[2] + 2 * padding - kernel_size) // stride + 1
    y = torch.empty(*x.shape[:2], out_width, dtype=x.dtype, device=x.device)
    sizes = x.shape[2], out_width, y.numel(), kernel_size, stride, padding
    average[lambda config: (triton.cdiv(y.numel(), config["BLOCK"]),)](x.contiguous(), y, *sizes)
    return y
