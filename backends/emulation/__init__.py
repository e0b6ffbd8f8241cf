"""Runs torch, Triton and CUDA code that was written for a GPU on a machine without one.

`surroundings` is the way in. `torch_device` gives torch a CUDA device that is really the CPU,
`extensions` builds and calls C++ and CUDA extensions, and `triton_device` sends Triton's launches
to its interpreter.
"""
