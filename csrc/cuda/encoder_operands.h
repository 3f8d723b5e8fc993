// Rows of 64 float32 channels as operands for the tensor cores.
//
// Every card from sm_75 up multiplies float16, whose range is too narrow for small gradients and
// wild inputs. So each tile is first scaled by a power of two that brings its largest value near
// the top of that range. With Parts = 1 a number is then one float16 (11 bits). With Parts = 2 a
// second holds the remainder, and three products stand in for one of float32 (22 bits).
#pragma once

#include <type_traits>

#include "../encoder.h"
#include "device.h"

namespace fuzzyext::encoder {

namespace wmma = cuda::wmma;

constexpr int kThreads = 256;
constexpr int kSide = 16;                     // of a tensor-core tile
constexpr int kSides = kWidth / kSide;        // tiles across a row
constexpr int kPass = kThreads * 4 / kWidth;  // rows that a block covers, at 4 channels a thread
constexpr int kStride = kWidth + 8;           // spreads the rows of an operand over the banks

using Sums = wmma::fragment<wmma::accumulator, kSide, kSide, kSide, float>;

struct alignas(16) Quad {
  float at[4];
};

__device__ __forceinline__ int own_row() { return threadIdx.x / (kWidth / 4); }
__device__ __forceinline__ int own_channel() { return threadIdx.x % (kWidth / 4) * 4; }

// Rows of S series. Indexing gives the calling thread's four channels.
template <class T>
struct Rows {
  T* data;
  int64_t series_stride;

  __device__ auto& operator()(int64_t series, int64_t step) const {
    using Result = std::conditional_t<std::is_const_v<T>, const Quad, Quad>;
    return *reinterpret_cast<Result*>(data + series * series_stride + step * kWidth +
                                      own_channel());
  }
  FUZZYEXT_SHARED Rows<const float> read_only() const { return {data, series_stride}; }
};

__device__ __forceinline__ float normal_cdf(float x) { return 0.5f + 0.5f * erff(x * 0.70710678f); }

__device__ __forceinline__ float gelu(float x) { return x * normal_cdf(x); }

__device__ __forceinline__ float gelu_slope(float x) {
  return normal_cdf(x) + x * 0.39894228f * __expf(-0.5f * x * x);
}

struct Scale {
  float apply, undo;
};

// The powers of two that take the block's largest magnitude into [2^14, 2^15), and back.
__device__ __forceinline__ Scale block_scale(float largest) {
  const int exponent = min(max(__float_as_int(cuda::block_max(largest)) >> 23, 15), 254);
  return {__int_as_float((268 - exponent) << 23), __int_as_float((exponent - 14) << 23)};
}

__device__ __forceinline__ __half part_of(float x, int part) {
  return __float2half(part == 0 ? x : x - __half2float(__float2half(x)));
}

// A tile in registers: each thread has its four channels of the rows own_row() + kPass * i.
template <int Count>
struct Held {
  Quad rows[Count / kPass];

  // step_of(row) is the step to take. Those outside [0, length) give zero, and are not read.
  template <bool Activate, class StepOf>
  __device__ __forceinline__ void load(Rows<const float> from, int64_t series, int64_t length,
                                       StepOf step_of) {
    bool real[Count / kPass];
#pragma unroll
    for (int i = 0; i < Count / kPass; ++i) {
      const int64_t step = step_of(own_row() + kPass * i);
      real[i] = step >= 0 && step < length;
      rows[i] = Quad{};
      if (real[i]) rows[i] = from(series, step);
    }
    // A loop of its own, so that all the loads are in flight before the first is needed.
    if constexpr (Activate) {
#pragma unroll
      for (int i = 0; i < Count / kPass; ++i) {
        if (!real[i]) continue;
#pragma unroll
        for (int c = 0; c < 4; ++c) rows[i].at[c] = gelu(rows[i].at[c]);
      }
    }
  }
};

// A tile in shared memory.
template <int Parts, int Count>
struct alignas(32) Operand {
  static constexpr int kPartStride = Count * kStride;
  __half cells[Parts * kPartStride];

  // Returns the factor that undoes the scaling. It passes a barrier before it writes, and the
  // caller needs another before the tile is read.
  __device__ __forceinline__ float fill(const Held<Count>& held) {
    float largest = 0;
#pragma unroll
    for (int i = 0; i < Count / kPass; ++i) {
#pragma unroll
      for (int c = 0; c < 4; ++c) largest = fmaxf(largest, fabsf(held.rows[i].at[c]));
    }
    const Scale scale = block_scale(largest);

    struct alignas(8) Halves {
      __half at[4];
    };
#pragma unroll
    for (int i = 0; i < Count / kPass; ++i) {
#pragma unroll
      for (int part = 0; part < Parts; ++part) {
        Halves halves;
#pragma unroll
        for (int c = 0; c < 4; ++c) halves.at[c] = part_of(held.rows[i].at[c] * scale.apply, part);
        __half* to = at(own_row() + kPass * i, own_channel()) + part * kPartStride;
        *reinterpret_cast<Halves*>(to) = halves;
      }
    }
    return scale.undo;
  }

  // A tensor-core tile may start at any even row.
  __device__ __forceinline__ __half* at(int row, int channel) {
    return cells + row * kStride + channel;
  }
};

// The parts of one tensor-core tile.
template <int Parts, class Use, class Layout>
struct Factor {
  wmma::fragment<Use, kSide, kSide, kSide, __half, Layout> parts[Parts];

  __device__ __forceinline__ Factor(const __half* tile, int stride, int part_stride) {
#pragma unroll
    for (int part = 0; part < Parts; ++part) {
      wmma::load_matrix_sync(parts[part], tile + part * part_stride, stride);
    }
  }
};

template <int Parts, class LayoutA, class LayoutB>
__device__ __forceinline__ void multiply_add(Sums& sums,
                                             const Factor<Parts, wmma::matrix_a, LayoutA>& a,
                                             const Factor<Parts, wmma::matrix_b, LayoutB>& b) {
  if constexpr (Parts == 2) {
    wmma::mma_sync(sums, a.parts[1], b.parts[0], sums);
    wmma::mma_sync(sums, a.parts[0], b.parts[1], sums);
  }
  wmma::mma_sync(sums, a.parts[0], b.parts[0], sums);
}

}  // namespace fuzzyext::encoder
