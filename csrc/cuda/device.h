// The one header that CUDA sources include: a checked launch, and sums in a fixed order.
//
// The sources also run in the host simulator, so they keep to the part of CUDA that it has:
//   - threadIdx, blockIdx, blockDim, gridDim, __shared__ arrays, __launch_bounds__, __ldg;
//   - __syncthreads (and _or, _and, _count), __syncwarp, and the whole-warp exchanges below;
//   - integer atomics, bit counts and casts, <cmath>, and the fast __expf, __logf and their kin;
//   - float2, float4, double2, int2, int4, uint2, uint4, and __half with its conversions;
//   - wmma::fragment of __half at 16x16x16 with a float accumulator. Its layout stays opaque;
//   - dynamic_shared<T>(), multiprocessors(), capability() and max_shared_bytes() of hardware.h.
#pragma once

#include <cstdint>

#include "../kernel.h"

#ifdef FUZZYEXT_SIMULATE
#include "simulator/hardware.h"
#else
#include "hardware.h"
#endif

namespace fuzzyext::cuda {

constexpr int kWarp = 32;
constexpr unsigned kWholeWarp = 0xffffffffu;

// Runs kernel(arguments...) on the context's stream. An empty grid does nothing.
template <class... Parameters, class... Arguments>
void launch(const Context& context, void (*kernel)(Parameters...), dim3 blocks, dim3 threads,
            size_t shared_bytes, const Arguments&... arguments) {
  if (blocks.x == 0 || blocks.y == 0 || blocks.z == 0) return;
  start_kernel(context.stream(), kernel, blocks, threads, shared_bytes,
               static_cast<Parameters>(arguments)...);
}

template <class T>
void fill_zero(const Context& context, T* data, int64_t count) {
  if (count > 0) fill_bytes(context.stream(), data, 0, count * sizeof(T));
}

// A view may start anywhere in its storage. Returns `data`, or a copy that 16-byte loads can read.
template <class T>
const T* aligned(Context& context, const T* data, int64_t count) {
  if (reinterpret_cast<uintptr_t>(data) % 16 == 0 || count == 0) return data;
  T* copy = context.scratch<T>(count);
  copy_bytes(context.stream(), copy, data, count * sizeof(T));
  return copy;
}

// The number of blocks that cover `count` items.
inline unsigned blocks_for(int64_t count, int64_t per_block) {
  const int64_t blocks = ceil_div(count, per_block);
  if (blocks > INT32_MAX) throw std::length_error("fuzzyext: too much work for one CUDA launch");
  return static_cast<unsigned>(blocks);
}

// These three, and the block reductions, are for one-dimensional blocks of whole warps.
__device__ __forceinline__ int lane_index() { return threadIdx.x % kWarp; }
__device__ __forceinline__ int warp_index() { return threadIdx.x / kWarp; }
__device__ __forceinline__ int64_t thread_index() {
  return static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
}

// All 32 lanes must reach each exchange and each warp reduction.
template <class T>
__device__ __forceinline__ T shuffle(T value, int lane) {
  return __shfl_sync(kWholeWarp, value, lane);
}

template <class T>
__device__ __forceinline__ T shuffle_xor(T value, int lane_bits) {
  return __shfl_xor_sync(kWholeWarp, value, lane_bits);
}

__device__ __forceinline__ unsigned warp_ballot(bool vote) {
  return __ballot_sync(kWholeWarp, vote);
}

struct Sum {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

struct Max {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a < b ? b : a;
  }
};

struct Min {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return b < a ? b : a;
  }
};

// Every lane gets the result of its group of Width neighbouring lanes.
template <int Width = kWarp, class T, class Combine>
__device__ __forceinline__ T warp_reduce(T value, Combine combine) {
#pragma unroll
  for (int bit = Width / 2; bit > 0; bit /= 2) value = combine(value, shuffle_xor(value, bit));
  return value;
}

template <int Width = kWarp, class T>
__device__ __forceinline__ T warp_sum(T value) {
  return warp_reduce<Width>(value, Sum{});
}

template <int Width = kWarp, class T>
__device__ __forceinline__ T warp_max(T value) {
  return warp_reduce<Width>(value, Max{});
}

template <int Width = kWarp, class T>
__device__ __forceinline__ T warp_min(T value) {
  return warp_reduce<Width>(value, Min{});
}

// Every thread gets the result. Holds two barriers and 32 values of static shared memory.
template <class T, class Combine>
__device__ T block_reduce(T value, Combine combine) {
  __shared__ T per_warp[kWarp];
  value = warp_reduce(value, combine);
  if (lane_index() == 0) per_warp[warp_index()] = value;
  __syncthreads();
  value = per_warp[0];
  for (unsigned warp = 1; warp < blockDim.x / kWarp; ++warp) value = combine(value, per_warp[warp]);
  __syncthreads();
  return value;
}

template <class T>
__device__ T block_sum(T value) {
  return block_reduce(value, Sum{});
}

template <class T>
__device__ T block_max(T value) {
  return block_reduce(value, Max{});
}

}  // namespace fuzzyext::cuda
