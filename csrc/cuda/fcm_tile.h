// What a block of the fuzzy c-means kernels does to one tile of kRows rows.
//
// The tile passes through shared memory in chunks of 256 bytes a row. Both products, distances
// and sums, give a thread a 4 x 4 patch, fed by 16-byte loads. In between, a thread owns one row.
#pragma once

#include <algorithm>

#include "../fcm_math.h"
#include "device.h"

namespace fuzzyext {
namespace {

template <class V, class T>
FUZZYEXT_SHARED V real_power(V x, T exponent) {
  if constexpr (sizeof(T) == 4) {
    return exp2f(exponent * log2f(x));
  } else {
    return exp2(exponent * log2(x));
  }
}

constexpr int kRows = 128;        // also the threads of a block
constexpr int kPass = 16;         // centres measured at once, four by each warp
constexpr int kStep = kRows + 4;  // between the values of two clusters; spreads them over banks
template <class T>
constexpr int kChunk = 256 / sizeof(T);

template <class T>
struct alignas(16) Quad {
  T at[4];
};

template <class T>
__device__ __forceinline__ Quad<T> quad(const T* from) {
  return *reinterpret_cast<const Quad<T>*>(from);
}

// How many of `count` items fit in `room`.
__device__ __forceinline__ int at_most(int64_t count, int room) {
  return count < room ? static_cast<int>(count) : room;
}

// A task is one part of the rows of one problem, and a block takes every gridDim.x-th task.
template <class T>
struct Plan {
  Plan(const FcmInput<T>& in, Context& context, bool with_partials) {
    const int64_t quads = ceil_div(std::min<int64_t>(in.features, kChunk<T>), 4);
    stride = 4 * static_cast<int>(quads | 1);  // odd, so that 16-byte loads down a column spread
    const int64_t value_count = round_up(in.clusters, 4) * kStep;
    const bool fits = in.clusters <= kPass;
    shared_bytes = sizeof(T) * ((kRows + 2 * kPass) * stride + (fits ? value_count : 0));

    const int64_t resident = cuda::multiprocessors() * (shared_bytes > 24 * 1024 ? 4 : 8);
    tiles = std::max<int64_t>(1, ceil_div(in.rows, kRows));
    parts = std::min(tiles, resident / in.problems);
    if (with_partials) parts = std::min(parts, partial_budget(in));
    parts = std::max<int64_t>(1, parts);
    constexpr int64_t kMostValues = int64_t{1} << 26;
    const int64_t affordable = std::max<int64_t>(1, kMostValues / value_count);
    blocks = static_cast<unsigned>(std::min({in.problems * parts, resident, affordable}));
    if (!fits) spilled = context.scratch<T>(blocks * value_count);
    if (with_partials) partials = context.scratch<double>(in.problems * parts * partial_size(in));
  }

  int stride;  // between two rows of a chunk
  size_t shared_bytes;
  int64_t tiles, parts;
  unsigned blocks;
  T* spilled = nullptr;        // the values of each block, where shared memory is too small
  double* partials = nullptr;  // one for each task
};

// Every method is for all threads of the block at once.
template <class T>
class Tile {
 public:
  __device__ __forceinline__ Tile(const FcmInput<T>& in, const Plan<T>& plan, int64_t problem,
                                  int64_t index)
      : problem(problem),
        first(index * kRows),
        rows(at_most(in.rows - first, kRows)),
        in_(in),
        stride_(plan.stride),
        x_(cuda::dynamic_shared<T>()),
        centers_(x_ + kRows * stride_),
        pull_(centers_ + kPass * stride_),
        values_(plan.spilled ? plan.spilled + blockIdx.x * round_up(in.clusters, 4) * kStep
                             : pull_ + kPass * stride_) {}

  const int64_t problem, first;
  const int rows;

  // The row of this thread: whether there is one, its place among all rows, and its K values.
  __device__ bool has_row() const { return static_cast<int>(threadIdx.x) < rows; }
  __device__ int64_t row_index() const { return problem * in_.rows + first + threadIdx.x; }
  __device__ Row<T> row() const { return {values_ + threadIdx.x, kStep}; }
  __device__ T sample_weight() const {
    return in_.sample_weight.data ? in_.sample_weight[problem][first + threadIdx.x] : T(1);
  }
  __device__ Row<const T> memberships() const {
    return {in_.memberships[problem] + (first + threadIdx.x) * in_.clusters, 1};
  }

  // Runs update() in the threads that have a row, and zeroes the values of the others.
  template <class Update>
  __device__ __forceinline__ void each_row(Update update) const {
    __syncthreads();
    if (has_row()) {
      update();
    } else {
      for (int64_t k = 0; k < in_.clusters; ++k) row()[k] = 0;
    }
    __syncthreads();
  }

  // Sets the values to |x - c[k]|^2, or with Pull to (x - c[k]) . pull[k].
  template <bool Pull = false>
  __device__ __forceinline__ void measure(const T* pull = nullptr) {
    const int lane = cuda::lane_index(), mine = 4 * cuda::warp_index();
    for (int64_t pass = 0; rows > 0 && pass < in_.clusters; pass += kPass) {
      const int clusters = at_most(in_.clusters - pass, kPass);
      T sum[4][4] = {};
      for (int64_t column = 0; column < in_.features; column += kChunk<T>) {
        const int64_t corner = pass * in_.features + column;
        const int width = at_most(in_.features - column, kChunk<T>);
        __syncthreads();
        hold(column);
        stage<2>(centers_, kPass, in_.centers[problem] + corner, clusters, width);
        if (Pull) stage<2>(pull_, kPass, pull + corner, clusters, width);
        __syncthreads();
        if (mine >= clusters) continue;
        for (int d = 0; d < width; d += 4) {
          Quad<T> x[4];
#pragma unroll
          for (int i = 0; i < 4; ++i) x[i] = quad(x_ + (lane + cuda::kWarp * i) * stride_ + d);
#pragma unroll
          for (int k = 0; k < 4; ++k) {
            const int at = (mine + k) * stride_ + d;
            const Quad<T> center = quad(centers_ + at), factor = Pull ? quad(pull_ + at) : center;
#pragma unroll
            for (int n = 0; n < 16; ++n) {
              const T difference = x[n % 4].at[n / 4] - center.at[n / 4];
              sum[k][n % 4] += difference * (Pull ? factor.at[n / 4] : difference);
            }
          }
        }
      }
      if (mine >= clusters) continue;
#pragma unroll
      for (int n = 0; n < 16; ++n) {
        values_[(pass + mine + n / 4) * kStep + lane + cuda::kWarp * (n % 4)] = sum[n / 4][n % 4];
      }
    }
  }

  // Adds sum over rows of value[k] (x - origin[k]) to a partial, and the sums of the values to its
  // totals; a `fresh` partial is overwritten. Without PerCluster, all clusters share origin[0].
  template <bool PerCluster>
  __device__ __forceinline__ void accumulate(const T* origin, double* partial, bool fresh) {
    for (int64_t column = 0; column == 0 || column < in_.features; column += kChunk<T>) {
      if (column != held_) {
        __syncthreads();
        hold(column);
        __syncthreads();
      }
      const int width = at_most(in_.features - column, kChunk<T>);
      const int quads = width ? (width + 3) / 4 : 1;
      const int64_t patches = ceil_div(in_.clusters, 4) * quads;
      // Where patches are few, 2^bits neighbouring lanes share the rows of one.
      int bits = 0;
      while (bits < 5 && patches << (bits + 1) <= kRows) ++bits;
      const int share = threadIdx.x & ((1 << bits) - 1);
      for (int64_t base = 0; base < patches; base += kRows) {
        const auto patch = static_cast<unsigned>(base + (threadIdx.x >> bits));
        const int64_t k = patch / quads * 4;
        const int d = patch % quads * 4;
        const int clusters = at_most(in_.clusters - k, 4), features = at_most(width - d, 4);
        T sum[4][5] = {};  // the last column holds the totals
        if (clusters > 0) {
          const T* corner = origin + (PerCluster ? k * in_.features : 0) + column + d;
          add_rows<PerCluster>(sum, k, d, corner, clusters, features, 4 * share, 4 << bits);
        }
        for (int bit = 1; bit < 1 << bits; bit *= 2) {
#pragma unroll
          for (int n = 0; n < 20; ++n) {
            sum[n / 5][n % 5] += cuda::shuffle_xor(sum[n / 5][n % 5], bit);
          }
        }
        if (share == 0) add_patch(sum, partial, k, column + d, clusters, features, fresh);
      }
    }
  }

  // out[row, d] = sum over k of value[k] * term(x[row, d], points[k, d]), for all rows of the call.
  template <class Term>
  __device__ __forceinline__ void spread(const T* points, T* out, Term term) const {
    const int64_t features = in_.features;
    const T* x = in_.x[problem] + first * features;
    out += (problem * in_.rows + first) * features;
    for (int64_t item = threadIdx.x; item < ceil_div(rows, 4) * features; item += kRows) {
      const int r = static_cast<int>(item / features) * 4;
      const int64_t d = item % features;
      T mine[4], sum[4] = {};
#pragma unroll
      for (int i = 0; i < 4; ++i) mine[i] = r + i < rows ? x[(r + i) * features + d] : T(0);
      for (int64_t k = 0; k < in_.clusters; ++k) {
        const Quad<T> value = quad(values_ + k * kStep + r);
        const T point = points[k * features + d];
#pragma unroll
        for (int i = 0; i < 4; ++i) sum[i] += value.at[i] * term(mine[i], point);
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (r + i < rows) out[(r + i) * features + d] = sum[i];
      }
    }
  }

  // Copies the values to their place in out [P, N, K], with whole warps along its rows.
  __device__ __forceinline__ void write(T* out) const {
    out += (problem * in_.rows + first) * in_.clusters;
    const auto clusters = static_cast<unsigned>(in_.clusters);
    for (unsigned i = threadIdx.x; i < rows * clusters; i += kRows) {
      out[i] = values_[int64_t{i % clusters} * kStep + i / clusters];
    }
  }

 private:
  // Brings in the chunk of x that starts at `column`. The caller sets the barriers.
  __device__ __forceinline__ void hold(int64_t column) {
    if (column == held_) return;
    held_ = column;
    stage<32 / sizeof(T)>(x_, kRows, in_.x[problem] + first * in_.features + column, rows,
                          at_most(in_.features - column, kChunk<T>));
  }

  // Copies [count, width] of a matrix with D columns, padded with zeros to [room, whole quads].
  // A thread has Batch loads in flight.
  template <int Batch>
  __device__ __forceinline__ void stage(T* to, int room, const T* from, int count,
                                        int width) const {
    int bits = 0;
    while (4 << bits < width) ++bits;
    const int d = 4 * (threadIdx.x & ((1 << bits) - 1)), step = kRows >> bits;
    if (d > 0 && d >= width) return;
    const bool aligned = in_.features % 4 == 0 && reinterpret_cast<uintptr_t>(from) % 16 == 0;
    for (int top = threadIdx.x >> bits; top < room; top += Batch * step) {
      Quad<T> loaded[Batch] = {};
#pragma unroll
      for (int i = 0; i < Batch; ++i) {
        if (top + i * step >= count || width == 0) continue;
        const T* source = from + (top + i * step) * in_.features + d;
        if (aligned) {
          loaded[i] = quad(source);
        } else {
#pragma unroll
          for (int j = 0; j < 4; ++j) loaded[i].at[j] = d + j < width ? source[j] : T(0);
        }
      }
#pragma unroll
      for (int i = 0; i < Batch; ++i) {
        const int r = top + i * step;
        if (r < room) *reinterpret_cast<Quad<T>*>(to + r * stride_ + d) = loaded[i];
      }
    }
  }

  // The patch at (k, d) over four rows from `start`, and from every `step` after it.
  template <bool PerCluster>
  __device__ __forceinline__ void add_rows(T (&sum)[4][5], int64_t k, int d, const T* origin,
                                           int clusters, int features, int start, int step) const {
    T from[4][4];
#pragma unroll
    for (int n = 0; n < 16; ++n) {
      const int j = PerCluster ? n / 4 : 0, e = n % 4;
      from[n / 4][e] = j < clusters && e < features ? origin[j * in_.features + e] : T(0);
    }
    for (int r = start; r < rows; r += step) {
      Quad<T> value[4];
#pragma unroll
      for (int j = 0; j < 4; ++j) value[j] = quad(values_ + (k + j) * kStep + r);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const Quad<T> x = quad(x_ + (r + i) * stride_ + d);
#pragma unroll
        for (int n = 0; n < 20; ++n) {
          const int j = n / 5, e = n % 5;
          sum[j][e] += value[j].at[i] * (e < 4 ? x.at[e] - from[PerCluster ? j : 0][e] : T(1));
        }
      }
    }
  }

  __device__ __forceinline__ void add_patch(const T (&sum)[4][5], double* partial, int64_t k,
                                            int64_t d, int clusters, int features,
                                            bool fresh) const {
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      if (j >= clusters) break;
      double* sums = partial + (k + j) * in_.features + d;
      double* total = partial + in_.clusters * in_.features + k + j;
      double before[5];
#pragma unroll
      for (int e = 0; e < 4; ++e) before[e] = !fresh && e < features ? sums[e] : 0;
      before[4] = !fresh && d == 0 ? *total : 0;
#pragma unroll
      for (int e = 0; e < 4; ++e) {
        if (e < features) sums[e] = before[e] + sum[j][e];
      }
      if (d == 0) *total = before[4] + sum[j][4];
    }
  }

  const FcmInput<T>& in_;
  const int stride_;
  T *const x_, *const centers_, *const pull_, *const values_;
  int64_t held_ = -1;
};

// Calls body(tile, the task's partial, whether the tile is the task's first) for the block's tiles.
// A task takes every plan.parts-th tile of its problem.
template <class T, class Body>
__device__ __forceinline__ void for_each_tile(const FcmInput<T>& in, const Plan<T>& plan,
                                              Body body) {
  for (int64_t task = blockIdx.x; task < in.problems * plan.parts; task += gridDim.x) {
    const int64_t problem = task / plan.parts, part = task % plan.parts;
    double* partial = plan.partials ? plan.partials + task * partial_size(in) : nullptr;
    for (int64_t index = part; index < plan.tiles; index += plan.parts) {
      Tile<T> tile(in, plan, problem, index);
      body(tile, partial, index == part);
      __syncthreads();
    }
  }
}

}  // namespace
}  // namespace fuzzyext
