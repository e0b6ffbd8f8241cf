"""Builds and runs the C, C++, CUDA and Fortran behind a `Library` or a torch extension.

Files and flags become a `Recipe`, `build` compiles that through `cache`, and ctypes loads the
result. Without a GPU, CUDA is compiled as host C++ (`cuda`, `cuda_syntax` and include/) and runs on
an emulated device (`cuda_device` and device/).
"""
