// The keywords, types and intrinsics that nvcc gives device code, in plain C++.
#pragma once

#include <math.h>

#include <algorithm>
#include <cstring>
#include <type_traits>
#include <utility>

#include "fibres.h"

#define __global__
#define __device__
#define __host__
#define __shared__ static
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

namespace simulator {

template <class To, class From>
To bit_cast(From from) {
  To to{};
  std::memcpy(&to, &from, std::min(sizeof(To), sizeof(From)));
  return to;
}

inline const Exchange& meet(unsigned mask, char operation, uint64_t value) {
  if (mask != 0xffffffffu) fail("only whole-warp masks are simulated");
  return warp_barrier(operation, value);
}

template <class T>
T read_lane(unsigned mask, char operation, T value, int source) {
  static_assert(std::is_arithmetic_v<T>);
  const Exchange& all = meet(mask, operation, bit_cast<uint64_t>(value));
  if (!(all.present >> source & 1)) fail("a shuffle reads from a lane that has exited");
  return bit_cast<T>(all.values[source]);
}

}  // namespace simulator

inline void __syncthreads() { simulator::block_barrier(false); }
inline int __syncthreads_count(int vote) { return simulator::block_barrier(vote).yes; }
inline int __syncthreads_or(int vote) { return __syncthreads_count(vote) > 0; }
inline int __syncthreads_and(int vote) { return !__syncthreads_or(!vote); }
inline void __syncwarp(unsigned mask = 0xffffffffu) { simulator::meet(mask, 'w', 0); }
inline void __threadfence() {}

template <class T>
T __shfl_sync(unsigned mask, T value, int source) {
  return simulator::read_lane(mask, 's', value, source & 31);
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int bits) {
  return simulator::read_lane(mask, 'x', value, (simulator::lane() ^ bits) & 31);
}

template <class T>
T __shfl_down_sync(unsigned mask, T value, int delta) {
  const int lane = simulator::lane();
  return simulator::read_lane(mask, 'd', value, lane + delta < 32 ? lane + delta : lane);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, int delta) {
  const int lane = simulator::lane();
  return simulator::read_lane(mask, 'u', value, lane >= delta ? lane - delta : lane);
}

inline unsigned __ballot_sync(unsigned mask, int vote) {
  const simulator::Exchange& all = simulator::meet(mask, 'b', vote != 0);
  unsigned votes = 0;
  for (int lane = 0; lane < 32; ++lane) votes |= all.values[lane] % 2 << lane;
  return votes & all.present;
}

inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }

// Fibres are never preempted, so each of these is atomic. Floats are left out on purpose: their
// sums would depend on the order of arrival.
template <class T>
using Integer = std::enable_if_t<std::is_integral_v<T>, T>;
template <class T>
T atomicAdd(T* at, Integer<T> value) {
  return std::exchange(*at, *at + value);
}
template <class T>
T atomicMax(T* at, Integer<T> value) {
  return std::exchange(*at, T{std::max(*at, value)});
}
template <class T>
T atomicMin(T* at, Integer<T> value) {
  return std::exchange(*at, T{std::min(*at, value)});
}

template <class T>
T __ldg(const T* at) {
  return *at;
}

// UBSan checks the alignment of these, as the card does.
struct alignas(8) float2 {
  float x, y;
};
struct alignas(16) float4 {
  float x, y, z, w;
};
struct alignas(16) double2 {
  double x, y;
};
struct alignas(8) int2 {
  int x, y;
};
struct alignas(16) int4 {
  int x, y, z, w;
};
struct alignas(8) uint2 {
  unsigned x, y;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
inline float2 make_float2(float x, float y) { return {x, y}; }
inline float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }

struct __half {
  _Float16 value;
};
inline __half __float2half(float x) { return {static_cast<_Float16>(x)}; }
inline float __half2float(__half x) { return x.value; }

inline unsigned __float_as_uint(float x) { return simulator::bit_cast<unsigned>(x); }
inline int __float_as_int(float x) { return simulator::bit_cast<int>(x); }
inline float __uint_as_float(unsigned x) { return simulator::bit_cast<float>(x); }
inline float __int_as_float(int x) { return simulator::bit_cast<float>(x); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }

template <class A, class B>
std::common_type_t<A, B> min(A a, B b) {
  if constexpr (std::is_floating_point_v<std::common_type_t<A, B>>) return fmin(a, b);
  return b < a ? b : a;
}

template <class A, class B>
std::common_type_t<A, B> max(A a, B b) {
  if constexpr (std::is_floating_point_v<std::common_type_t<A, B>>) return fmax(a, b);
  return a < b ? b : a;
}

// Macros, because the C library declares these names for itself.
#define __expf expf
#define __logf logf
#define __log2f log2f
#define __powf powf
inline float __fdividef(float a, float b) { return a / b; }
inline float __frcp_rn(float x) { return 1 / x; }
inline float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
