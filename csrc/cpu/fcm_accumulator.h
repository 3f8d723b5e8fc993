// Adds weighted rows, less a shift, to sums in T, and moves these to a float64 partial.
#pragma once

#include "fcm_plan.h"

namespace fuzzyext {
namespace {

// The shift of `count` features from `first` on.
template <class T>
void find_shift(const FcmInput<T>& in, int64_t problem, int64_t first, int64_t count, T* shift) {
  for (int64_t d = 0; d < count; d += kLanes<T>) {
    const int lanes = lanes_left<T>(count - d);
    const auto read = [lanes](const T* from) { return load(from, lanes); };
    store(shift + d, shift_of<Vec<T>>(in, problem, first + d, read), lanes);
  }
}

// The running sums of one problem within one task.
template <class T>
class Accumulator {
 public:
  Accumulator() = default;
  Accumulator(const FcmInput<T>& in, typename Plan<T>::Memory& memory)
      : clusters_(in.clusters),
        features_(in.features),
        padded_(round_up(features_, kLanes<T>)),
        narrow_(4 * features_ <= 3 * kLanes<T> && (in.m > 1 || clusters_ < 24)),
        shift_(memory.take(padded_)),
        totals_(memory.take(clusters_ * kLanes<T>)),
        sums_(memory.take(clusters_ * width())) {}

  // Few features would leave most lanes idle, so there each lane keeps the sums of its own rows.
  bool narrow() const { return narrow_; }
  int64_t rows_between_flushes() const {
    return narrow_ || clusters_ >= 64 ? 32 * kRows : 8 * kRows;
  }

  void start(const FcmInput<T>& in, int64_t problem, double* partial) {
    partial_ = partial;
    std::memset(partial, 0, partial_size(in) * sizeof(double));
    find_shift(in, problem, 0, features_, shift_);
    clear();
  }

  void add_objective(Vec<T> lanes) { partial_[clusters_ * (features_ + 1)] += reduce_sum(lanes); }

  void add_total(int64_t cluster, Vec<T> lanes) const {
    add_to(totals_ + cluster * kLanes<T>, lanes);
  }
  void add_total(int64_t cluster, T weight) const { totals_[cluster * kLanes<T>] += weight; }
  const T* shift() const { return shift_; }
  T* sums(int64_t cluster) const { return sums_ + cluster * padded_; }  // unless narrow

  // Adds a tile, given both as rows and as columns. `spare` is as large as the columns.
  void add(Columns<T> weights, const T* x, int64_t rows, Columns<T> columns, T* spare,
           Prefetcher ahead = {}) const {
    for (int64_t k = 0; k < clusters_; ++k) {
      Vec<T> total{};
      FUZZYEXT_UNROLL for (int v = 0; v < kRowVectors<T>; ++v) total += weights.lanes(v)[k];
      add_total(k, total);
    }
    if (narrow_) return add_by_lane(weights, columns, {spare});
    add_products({weights.data, kRows, 1}, x, rows, spare, ahead);
  }

  // Adds to the sums alone, unless narrow. `weights` is [K, rows].
  void add_products(Strided<T> weights, const T* x, int64_t rows, T* spare,
                    Prefetcher ahead) const {
    if (clusters_ <= 2 * kTileRows && features_ % (kTileVectors * kLanes<T>) == 0) {
      return add_in_place(weights, x, rows, ahead);
    }
    for (int64_t r = 0; r < rows; ++r) {
      T* to = spare + r * padded_;
      for_shifted(x + r * features_, [to](int64_t d, Vec<T> value) { store(to + d, value); });
    }
    multiply<T>(sums_, padded_, weights, spare, padded_, clusters_, padded_, rows,
                /*add=*/true, ahead);
  }

  // Adds one row to one cluster, unless narrow.
  FUZZYEXT_INLINE void add_row(int64_t cluster, T weight, const T* row) const {
    T* sum = sums(cluster);
    add_total(cluster, weight);
    for_shifted(row, [=](int64_t d, Vec<T> value) { add_to(sum + d, weight * value); });
  }

  void flush() const {
    for (int64_t k = 0; k < clusters_; ++k) {
      const T* from = sums_ + k * width();
      double* to = partial_ + k * features_;
      if (narrow_) {
        for (int64_t d = 0; d < features_; ++d) to[d] += reduce_sum(load(from + d * kLanes<T>));
      } else {
        for (int64_t d = 0; d < features_; ++d) to[d] += from[d];
      }
      partial_[clusters_ * features_ + k] += reduce_sum(load(totals_ + k * kLanes<T>));
    }
    clear();
  }

 private:
  int64_t width() const { return narrow_ ? features_ * kLanes<T> : padded_; }
  static FUZZYEXT_INLINE void add_to(T* to, Vec<T> value) { store(to, load(to) + value); }

  void clear() const {
    std::memset(sums_, 0, clusters_ * width() * sizeof(T));
    std::memset(totals_, 0, clusters_ * sizeof(Vec<T>));
  }

  template <class Use>
  FUZZYEXT_INLINE void for_shifted(const T* row, Use use) const {
    for_vectors<T>(features_, [&, shift = shift_](int64_t d, auto read) FUZZYEXT_INLINE_LAMBDA {
      use(d, read(row + d) - read(shift + d));
    });
  }

  // Where few tiles of clusters read the rows, a shifted copy of them costs more than it saves.
  __attribute__((noinline)) void add_in_place(Strided<T> weights, const T* x, int64_t rows,
                                              Prefetcher ahead) const {
    const int64_t features = features_;
    for_tiles<kTileRows>(clusters_, [&](int64_t first, auto size) FUZZYEXT_INLINE_LAMBDA {
      constexpr int kSize = size;
      for (int64_t d = 0; d < features; d += kTileVectors * kLanes<T>) {
        Vec<T> sum[kSize][kTileVectors] = {};
        for (int64_t r = 0; r < rows; ++r) {
          ahead();
          Vec<T> row[kTileVectors];
          FUZZYEXT_UNROLL for (int v = 0; v < kTileVectors; ++v) {
            row[v] = load(x + r * features + d + v * kLanes<T>) - load(shift_ + d + v * kLanes<T>);
          }
          FUZZYEXT_UNROLL for (int k = 0; k < kSize; ++k) {
            const T weight = weights.data[(first + k) * weights.row + r * weights.column];
            FUZZYEXT_UNROLL for (int v = 0; v < kTileVectors; ++v) sum[k][v] += weight * row[v];
          }
        }
        FUZZYEXT_UNROLL for (int k = 0; k < kSize; ++k) {
          FUZZYEXT_UNROLL for (int v = 0; v < kTileVectors; ++v)
              add_to(sums(first + k) + d + v * kLanes<T>, sum[k][v]);
        }
      }
    });
  }

  void add_by_lane(Columns<T> weights, Columns<T> columns, Columns<T> shifted) const {
    for (int64_t d = 0; d < features_; ++d) {
      const T shift = shift_[d];
      FUZZYEXT_UNROLL for (int v = 0; v < kRowVectors<T>; ++v) {
        shifted.lanes(v)[d] = columns.lanes(v)[d] - shift;
      }
    }
    T* to = sums_;
    for (int64_t k = 0, clusters = clusters_, features = features_; k < clusters; ++k) {
      Vec<T> weight[kRowVectors<T>];
      FUZZYEXT_UNROLL for (int v = 0; v < kRowVectors<T>; ++v) weight[v] = weights.lanes(v)[k];
      for (int64_t d = 0; d < features; ++d, to += kLanes<T>) {
        Vec<T> sum{};
        FUZZYEXT_UNROLL for (int v = 0; v < kRowVectors<T>; ++v) {
          sum += weight[v] * shifted.lanes(v)[d];
        }
        add_to(to, sum);
      }
    }
  }

  int64_t clusters_, features_, padded_;
  bool narrow_;
  T *shift_, *totals_, *sums_;
  double* partial_;
};

}  // namespace
}  // namespace fuzzyext
