// Everything the CUDA sources take from the toolkit and the card. Include device.h, not this file.
// tests/simulator/hardware.h is its other version, which runs the same sources on the host.
#pragma once

#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <mma.h>

#include <cstddef>
#include <stdexcept>
#include <string>

namespace fuzzyext::cuda {

namespace wmma = nvcuda::wmma;

inline void check(cudaError_t status) {
  if (status != cudaSuccess) {
    throw std::runtime_error(std::string("fuzzyext: CUDA error: ") + cudaGetErrorString(status));
  }
}

// Attribute queries neither synchronise nor disturb a graph capture.
inline int attribute(cudaDeviceAttr name) {
  int device = 0, value = 0;
  check(cudaGetDevice(&device));
  check(cudaDeviceGetAttribute(&value, name, device));
  return value;
}

inline int multiprocessors() { return attribute(cudaDevAttrMultiProcessorCount); }

// Compute capability, as 75 for a T4 and 90 for an H100.
inline int capability() {
  return 10 * attribute(cudaDevAttrComputeCapabilityMajor) +
         attribute(cudaDevAttrComputeCapabilityMinor);
}

// The most shared memory that one block may have, static and dynamic together: 64 KB or more.
inline size_t max_shared_bytes() { return attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin); }

inline void fill_bytes(void* stream, void* data, int value, size_t bytes) {
  check(cudaMemsetAsync(data, value, bytes, static_cast<cudaStream_t>(stream)));
}

inline void copy_bytes(void* stream, void* to, const void* from, size_t bytes) {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice,
                        static_cast<cudaStream_t>(stream)));
}

template <class... Parameters>
void start_kernel(void* stream, void (*kernel)(Parameters...), dim3 blocks, dim3 threads,
                  size_t shared_bytes, Parameters... arguments) {
  // Past 48 KB a kernel must opt in. Asking for all there is keeps concurrent callers from
  // lowering each other's limit.
  if (shared_bytes > 0) {
    cudaFuncAttributes used;
    check(cudaFuncGetAttributes(&used, kernel));
    if (shared_bytes > static_cast<size_t>(used.maxDynamicSharedSizeBytes)) {
      const int all = static_cast<int>(max_shared_bytes() - used.sharedSizeBytes);
      check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, all));
    }
  }
  kernel<<<blocks, threads, shared_bytes, static_cast<cudaStream_t>(stream)>>>(arguments...);
  check(cudaGetLastError());
}

// The block's dynamic shared memory, aligned for wmma tiles.
template <class T>
__device__ __forceinline__ T* dynamic_shared() {
  extern __shared__ __align__(128) unsigned char bytes[];
  return reinterpret_cast<T*>(bytes);
}

}  // namespace fuzzyext::cuda
