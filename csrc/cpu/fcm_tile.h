// What the fuzzy c-means kernels do to one tile of kRows rows.
//
// A tile is transposed so that each vector lane holds one row. Distances and memberships then
// need no sum across lanes at any K or D, and a row's result cannot depend on its neighbours.
// Distances are sums of squared differences, which lose no digits far from the origin.
#pragma once

#include "../fcm_math.h"
#include "simd.h"
#include "transpose.h"

namespace fuzzyext {
namespace {

constexpr int64_t kRows = 64;
template <class T>
constexpr int kRowVectors = kRows / kLanes<T>;

template <class V, class T>
FUZZYEXT_SHARED V real_power(V x, T exponent) {
  const V power = exp2(exponent * log2(x));
  return x > T(0) ? power : x == T(0) ? x : splat(std::numeric_limits<T>::quiet_NaN());
}

// `count` columns of a tile, stored as [count][kRows].
template <class T>
struct Columns {
  T* data;

  static int64_t size(int64_t count) { return round_up(count, kLanes<T>) * kRows; }
  T* operator[](int64_t column) const { return data + column * kRows; }

  // The rows in the lanes of vector v.
  Row<Vec<T>> lanes(int v) const { return {reinterpret_cast<Vec<T>*>(data) + v, kRowVectors<T>}; }
  Row<const Vec<T>> const_lanes(int v) const { return {lanes(v).values, kRowVectors<T>}; }

  // From the start of a [rows, count] array. A short tile repeats its last row.
  __attribute__((noinline)) void read(const T* from, int64_t rows, int64_t count) const {
    for (int64_t r = 0; r < kRows; r += kLanes<T>) {
      const int64_t first = min(r, rows - 1);
      transpose_in(from + first * count, rows - first, count, data + r, kRows);
    }
  }

  __attribute__((noinline)) void write(T* to, int64_t rows, int64_t count) const {
    for (int64_t r = 0; r < min(rows, kRows); r += kLanes<T>) {
      transpose_out(data + r, kRows, to + r * count, rows - r, count);
    }
  }
};

// The sample weights of the rows in vector v of the tile at `first`; 0 past the tile's end.
template <class T>
FUZZYEXT_INLINE Vec<T> sample_weights(const FcmInput<T>& in, int64_t problem, int64_t first,
                                      int v) {
  first += v * kLanes<T>;
  const int count = lanes_left<T>(in.rows - first);
  if (in.sample_weight.data && count) return load(in.sample_weight[problem] + first, count);
  return lane_index<T>() < count ? splat(T(1)) : Vec<T>{};
}

// Fetches the next tile into the cache, a little at a time, while this one is computed.
class Prefetcher {
 public:
  Prefetcher() = default;
  template <class T>
  Prefetcher(const FcmInput<T>& in, int64_t problem, int64_t first) {
    const auto row = [&](int64_t i) { return in.x[problem] + min(i, in.rows) * in.features; };
    next_ = reinterpret_cast<const char*>(row(first + kRows));
    end_ = reinterpret_cast<const char*>(row(first + 2 * kRows));
  }

  FUZZYEXT_INLINE void operator()() {
    constexpr int kLine = 64;
    if (end_ - next_ < 2 * kLine) return;
    __builtin_prefetch(next_, 0, 2);
    __builtin_prefetch(next_ + kLine, 0, 2);
    next_ += 2 * kLine;
  }

 private:
  const char *next_ = nullptr, *end_ = nullptr;
};

// out[k] = sum over d of (x[d] - centers[k, d]) * factor(that difference, k * D + d).
template <class T, class Factor>
FUZZYEXT_INLINE void measure(Columns<T> x, const T* centers, int64_t clusters, int64_t features,
                             Columns<T> out, Prefetcher ahead, Factor factor) {
  for_tiles<kTileRows>(clusters, [&](int64_t first, auto tile) FUZZYEXT_INLINE_LAMBDA {
    constexpr int kSize = tile;
    for (int64_t r = 0; r < kRows; r += kTileVectors * kLanes<T>) {
      Vec<T> sum[kSize][kTileVectors] = {};
      for (int64_t d = 0; d < features; ++d) {
        ahead();
        Vec<T> column[kTileVectors];
        FUZZYEXT_UNROLL for (int v = 0; v < kTileVectors; ++v) {
          column[v] = load(x[d] + r + v * kLanes<T>);
        }
        FUZZYEXT_UNROLL for (int k = 0; k < kSize; ++k) {
          const int64_t at = (first + k) * features + d;
          FUZZYEXT_UNROLL for (int v = 0; v < kTileVectors; ++v) {
            const Vec<T> difference = column[v] - centers[at];
            sum[k][v] += difference * factor(difference, at);
          }
        }
      }
      FUZZYEXT_UNROLL for (int k = 0; k < kSize; ++k) {
        FUZZYEXT_UNROLL for (int v = 0; v < kTileVectors; ++v) {
          store(out[first + k] + r + v * kLanes<T>, sum[k][v]);
        }
      }
    }
  });
}

template <class T>
__attribute__((noinline)) void distances(const FcmInput<T>& in, int64_t problem, Columns<T> x,
                                         Columns<T> out, Prefetcher ahead) {
  measure(x, in.centers[problem], in.clusters, in.features, out, ahead,
          [](Vec<T> difference, int64_t) { return difference; });
}

}  // namespace
}  // namespace fuzzyext
