// Linked into a library that runs on a real GPU, so that its kernels can reach numpy's arrays.
#include <cuda_runtime.h>

// Each function here returns the text of a CUDA error, or null if there was none.
static const char* text_of(cudaError_t error) { return error ? cudaGetErrorString(error) : nullptr; }

extern "C" const char* poolcert_start() { return text_of(cudaFree(nullptr)); }

extern "C" const char* poolcert_map(void* start, size_t bytes) {
    return text_of(cudaHostRegister(start, bytes, cudaHostRegisterMapped));
}

extern "C" const char* poolcert_unmap(void* start) { return text_of(cudaHostUnregister(start)); }

extern "C" const char* poolcert_finish() {
    // The error of a refused launch is cleared, so that it shows in this answer and not in the next
    // call.
    cudaGetLastError();
    return text_of(cudaDeviceSynchronize());
}
