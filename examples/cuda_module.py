"""A one-dimensional average pool in CUDA, as a KernelBench submission has it."""

from torch import nn
from torch.utils.cpp_extension import load_inline

SOURCE = """
#include <torch/extension.h>
#include <cuda_runtime.h>

constexpr int TILE = 256;

// A block makes blockDim.x outputs of one row, and reads their cells a tile at a time.
__global__ void average(const float* x, float* y, int width, int outputs, int k, int s, int pad) {
    __shared__ float tile[TILE];
    const int first = blockIdx.y * blockDim.x, output = first + threadIdx.x;
    const int start = output * s - pad, last = min(first + (int)blockDim.x, outputs) - 1;
    float total = 0;
    for (int base = first * s - pad; base < last * s - pad + k; base += TILE) {
        for (int i = threadIdx.x; i < TILE; i += blockDim.x) {
            const int cell = base + i;
            tile[i] = cell >= 0 && cell < width ? x[(long)blockIdx.x * width + cell] : 0;
        }
        __syncthreads();  // the tile is whole
        for (int cell = max(start, base); cell < min(start + k, base + TILE); cell++)
            total += tile[cell - base];
        __syncthreads();  // and may be overwritten
    }
    if (output < outputs) y[(long)blockIdx.x * outputs + output] = total / k;
}

torch::Tensor pool(torch::Tensor x, int k, int s, int pad) {
    TORCH_CHECK(x.is_cuda(), "x must be on the GPU");
    const int width = x.size(2), outputs = (width + 2 * pad - k) / s + 1;
    auto y = torch::empty({x.size(0), x.size(1), outputs}, x.options());
    const dim3 grid(x.size(0) * x.size(1), (outputs + 31) / 32);
    average<<<grid, 32>>>(x.data_ptr<float>(), y.data_ptr<float>(), width, outputs, k, s, pad);
    return y;
}
"""
DECLARATION = "torch::Tensor pool(torch::Tensor x, int k, int s, int pad);"
extension = load_inline("average", DECLARATION, SOURCE, functions=["pool"])


class Model(nn.AvgPool1d):
    pass


class ModelNew(nn.Module):
    def __init__(self, kernel_size: int, stride: int = 1, padding: int = 0):
        super().__init__()
        self.window = kernel_size, stride, padding

    def forward(self, x):
        return extension.pool(x.cuda().contiguous(), *self.window)
