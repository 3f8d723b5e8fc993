// Square tiles of dot products between two lists of vectors, and the gradient that flows back.
//
// A block is 16 x 16 threads. Each holds kPer x kPer results, where kPer values fill 16 bytes: a
// tile is 64 wide in float32 and 32 in float64. Features pass through in chunks of that width.
#pragma once

#include "../device.h"

namespace fuzzyext::cuda {
namespace {

constexpr int kSide = 16, kTileThreads = kSide * kSide;
template <class T>
constexpr int kPer = 16 / sizeof(T);
template <class T>
constexpr int kTile = kSide * kPer<T>;

template <class T>
struct ScalarMath {
  using Scalar = T;
  using Value = T;
  using Set = int32_t;
  static constexpr int kLanes = 1;
  template <class U>
  static FUZZYEXT_SHARED U load(const U* from) {
    return *from;
  }
  static FUZZYEXT_SHARED void store(T* to, T x) { *to = x; }
  static FUZZYEXT_SHARED T splat(T x) { return x; }
  static FUZZYEXT_SHARED T exp2(T x) { return std::exp2(x); }
  static FUZZYEXT_SHARED T log2(T x) { return std::log2(x); }
};

template <class T>
struct alignas(16) Pack {
  T at[kPer<T>];
};

// A tile in shared memory. The spare pack in each row keeps neighbouring rows in different banks.
template <class T>
struct Square {
  __device__ T& operator()(int row, int column) {
    return packs[row][column / kPer<T>].at[column % kPer<T>];
  }
  Pack<T> packs[kTile<T>][kSide + 1];
};

// A thread's results: row i of the patch is patch_row(i) of the tile.
template <class T>
using Patch = T[kPer<T>][kPer<T>];

template <class T>
__device__ int patch_row(int i) {
  return threadIdx.x / kSide * kPer<T> + i;
}
__device__ inline int patch_column(int j) { return threadIdx.x % kSide + j * kSide; }

// Calls visit(i, j, row, column) for each of the thread's dot products.
template <class T, class Visit>
__device__ __forceinline__ void for_patch(const Visit& visit) {
#pragma unroll
  for (int i = 0; i < kPer<T>; ++i) {
#pragma unroll
    for (int j = 0; j < kPer<T>; ++j) visit(i, j, patch_row<T>(i), patch_column(j));
  }
}

// The vectors along one edge of a tile, in shared memory. Set the pointers, pass a barrier, and
// then load.
template <class T>
struct Edge {
  const T* vector[kTile<T>];  // null past the end
  T* gradient[kTile<T>];      // null where there is none to write
  Square<T> chunk;

  // Features from `first` on, with zero for what is missing. Here and below, all loads come before
  // the first store, so that they are in flight together.
  __device__ void load(int32_t first, int32_t features) {
    const int pack = threadIdx.x % kSide;
    const int32_t d = first + pack * kPer<T>;
    Pack<T> values[kPer<T>] = {};
#pragma unroll
    for (int i = 0; i < kPer<T>; ++i) {
      const T* from = vector[patch_row<T>(i)];
      if (from && d + kPer<T> <= features && reinterpret_cast<uintptr_t>(from) % 16 == 0) {
        values[i] = *reinterpret_cast<const Pack<T>*>(from + d);
      } else if (from) {
#pragma unroll
        for (int j = 0; j < kPer<T>; ++j) values[i].at[j] = d + j < features ? from[d + j] : 0;
      }
    }
#pragma unroll
    for (int i = 0; i < kPer<T>; ++i) chunk.packs[patch_row<T>(i)][pack] = values[i];
  }

  // Adds a patch from `accumulate` to the gradient's features from `first` on.
  __device__ void add_gradient(Patch<T>& sums, int32_t first, int32_t features) const {
    const int32_t d = first + threadIdx.x % kSide * kPer<T>;
    for_patch<T>([&](int i, int j, int row, int) {
      if (gradient[row] && d + j < features) sums[i][j] += gradient[row][d + j];
    });
    for_patch<T>([&](int i, int j, int row, int) {
      if (gradient[row] && d + j < features) gradient[row][d + j] = sums[i][j];
    });
  }
};

// dots[i][j] = rows.vector[patch_row(i)] . columns.vector[patch_column(j)], for the first
// `row_count` rows. Holds barriers, the first of them before it reads an edge. It leaves the last
// chunk of both edges loaded, and `rows_loaded` says that `rows` is unchanged since the last call.
template <class T>
__device__ __forceinline__ void dot_products(Patch<T>& dots, Edge<T>& rows, Edge<T>& columns,
                                             int row_count, int32_t features, bool rows_loaded) {
  for_patch<T>([&](int i, int j, int, int) { dots[i][j] = 0; });
  for (int32_t first = 0; first < features; first += kTile<T>) {
    __syncthreads();
    if (!rows_loaded || features > kTile<T>) rows.load(first, features);
    columns.load(first, features);
    __syncthreads();
    if (patch_row<T>(0) >= row_count) continue;
    const int packs = Min{}(int64_t{kSide}, ceil_div(features - first, kPer<T>));
#pragma unroll 4
    for (int pack = 0; pack < packs; ++pack) {
      Pack<T> left[kPer<T>], right[kPer<T>];
#pragma unroll
      for (int i = 0; i < kPer<T>; ++i) {
        left[i] = rows.chunk.packs[patch_row<T>(i)][pack];
        right[i] = columns.chunk.packs[patch_column(i)][pack];
      }
#pragma unroll
      for (int k = 0; k < kPer<T>; ++k) {
        for_patch<T>([&](int i, int j, int, int) { dots[i][j] += left[i].at[k] * right[j].at[k]; });
      }
    }
  }
}

// sums += slopes [row_count, depth] * chunk [depth, features]. A thread gets one pack of features.
// The slopes past `depth` must be zero.
template <class T>
__device__ __forceinline__ void accumulate(Patch<T>& sums, const Square<T>& slopes,
                                           const Square<T>& chunk, int row_count, int depth) {
  if (patch_row<T>(0) >= row_count) return;
#pragma unroll 4
  for (int pack = 0; pack * kPer<T> < depth; ++pack) {
    Pack<T> left[kPer<T>];
#pragma unroll
    for (int i = 0; i < kPer<T>; ++i) left[i] = slopes.packs[patch_row<T>(i)][pack];
#pragma unroll
    for (int k = 0; k < kPer<T>; ++k) {
      const Pack<T> right = chunk.packs[pack * kPer<T> + k][threadIdx.x % kSide];
      for_patch<T>([&](int i, int j, int, int) { sums[i][j] += left[i].at[k] * right.at[j]; });
    }
  }
}

// Adds slopes * columns to the gradient of `rows`, for the features in [0, end). Holds barriers,
// the first of them before it reads the slopes.
template <class T>
__device__ __forceinline__ void pass_gradient(const Edge<T>& rows, const Square<T>& slopes,
                                              Edge<T>& columns, int row_count, int depth,
                                              int32_t end) {
  for (int32_t first = 0; first < end; first += kTile<T>) {
    __syncthreads();
    columns.load(first, end);
    __syncthreads();
    Patch<T> sums = {};
    accumulate<T>(sums, slopes, columns.chunk, row_count, depth);
    rows.add_gradient(sums, first, end);
  }
}

}  // namespace
}  // namespace fuzzyext::cuda
