// Defines the macros that nvcc sets while it compiles device code. This header comes after all others
// of ours, so that only the user's code sees them.
#pragma once
#define __CUDACC__ 1
#define __CUDACC_VER_MAJOR__ 12
#define __CUDACC_VER_MINOR__ 8
#define __CUDA_ARCH__ 800
