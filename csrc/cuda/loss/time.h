// The time term, in two passes that both compute each dot product once and keep none.
//
// Steps are visited in the order t, t + shift, t + 2 shift, ..., so that the two sources of a mixed
// key are neighbours in a tile. A block owns one tile of steps in one view. The first pass sums
// over their keys. The second finds their gradient, as anchors and as keys at once, so that no two
// blocks write to one place.
#pragma once

#include "../../contrast.h"
#include "pyramid.h"
#include "tile.h"

namespace fuzzyext::cuda {
namespace {

// The first and last place of a tile only serve as neighbours.
template <class T>
constexpr int kOwned = kTile<T> - 2;

// The steps of a series in visiting order. The shift splits them into cycles, and each cycle has
// a copy of its last step before it and of its first step after it: at most 2n places in all.
class Orbit {
 public:
  __device__ Orbit(int32_t n, int32_t shift) : n_(n), shift_(shift), cycles_(n) {
    for (int32_t rest = shift; rest;) {
      const int32_t next = cycles_ % rest;
      cycles_ = rest;
      rest = next;
    }
    period_ = n / cycles_;
  }

  __device__ int32_t places() const { return n_ + 2 * cycles_; }
  __device__ bool is_copy(int32_t place) const { return (place + 1) % (period_ + 2) < 2; }
  __device__ int32_t step(int32_t place) const {
    const int64_t turns = place % (period_ + 2) + period_ - 1;
    return (place / (period_ + 2) + turns * shift_) % n_;
  }

 private:
  int32_t n_, shift_, cycles_, period_;
};

template <class T>
FUZZYEXT_SHARED int64_t most_tiles(int32_t steps) {
  return ceil_div(2 * int64_t{steps} - 2, kOwned<T>);
}

// How the loss changes with an anchor's dot products in one block: by factor * 2^(logit - top) for
// a negative, and by `positive` for the positive.
template <class T>
struct Slope {
  T top, factor, positive;
};

template <class T>
struct TimeTerm {
  TimeTerm(const Pyramid<T>& pyramid, Context& context) : p(pyramid) {
    int64_t tiles = 0;
    for (int level = 0; level < p.levels; ++level) tiles += most_tiles<T>(p.batch.steps >> level);
    blocks = blocks_for(tiles * p.batch.series * p.views, 1);
    const int64_t count = p.all_steps * p.batch.series * p.views * p.views;
    slopes = p.gradients ? context.scratch<Slope<T>>(count) : nullptr;
  }

  Pyramid<T> p;
  unsigned blocks;
  Slope<T>* slopes;  // [series, anchor view, key view, all steps]
};

template <class T>
struct TimeEdge : Edge<T> {
  int32_t step[kTile<T>];  // -1 where the place is not the tile's own
  Slope<T> slope[kTile<T>];
};

template <class T>
struct TimeShared {
  TimeEdge<T> rows, columns;
  Square<T> square;
};

// What a block owns. Blocks run through views, then series, then the tiles of each level.
template <class T>
struct TimeTask {
  __device__ explicit TimeTask(const TimeTerm<T>& term)
      : term(term),
        p(term.p),
        view(blockIdx.x % p.views),
        series(blockIdx.x / p.views % p.batch.series),
        tile(blockIdx.x / p.views / p.batch.series) {
    for (; tile >= most_tiles<T>(p.batch.steps >> level); ++level) {
      tile -= most_tiles<T>(p.batch.steps >> level);
    }
    const int32_t n = p.batch.length(series) >> level;
    if (n < 2) return;
    orbit = Orbit(n, p.batch.seed ? draw_shift(p.batch.series_key(level, series), n) : 1);
    tiles = ceil_div(orbit.places() - 2, kOwned<T>);
  }

  __device__ int places_in(int32_t some_tile) const {
    return Min{}(kTile<T>, orbit.places() - some_tile * kOwned<T>);
  }

  __device__ Slope<T>* slopes(int anchor_view, int key_view) const {
    const int64_t block = (int64_t{series} * p.views + anchor_view) * p.views + key_view;
    return term.slopes + block * p.all_steps + p.first_step(level);
  }

  // Points an edge at a tile of a view. Thread k sets place k.
  __device__ void point(TimeEdge<T>& edge, int32_t some_tile, int some_view) const {
    const int k = threadIdx.x;
    if (k >= kTile<T>) return;
    const int32_t place = some_tile * kOwned<T> + k, step = orbit.step(place);
    const bool real = place < orbit.places();
    const bool own = real && k > 0 && k <= kOwned<T> && !orbit.is_copy(place);
    const int64_t row = int64_t{step} * p.batch.features;
    edge.step[k] = own ? step : -1;
    edge.vector[k] = real ? p.values(level, series, some_view) + row : nullptr;
    edge.gradient[k] = own && p.gradients ? p.gradient(level, series, some_view) + row : nullptr;
  }

  // Gives an edge's places their slopes as anchors. It needs no barrier after `point`.
  __device__ void fetch_slopes(TimeEdge<T>& edge, int anchor_view, int key_view) const {
    const int k = threadIdx.x;
    if (k < kTile<T> && edge.step[k] >= 0) {
      edge.slope[k] = slopes(anchor_view, key_view)[edge.step[k]];
    }
  }

  // Fills the square with the logits of the rows and columns. Holds barriers, one of them last.
  __device__ __forceinline__ void find_logits(TimeShared<T>& s, bool rows_loaded) const {
    Patch<T> dots;
    dot_products<T>(dots, s.rows, s.columns, places_in(tile), p.batch.features, rows_loaded);
    const T scale = kLog2E / p.temperature;
    for_patch<T>([&](int i, int j, int r, int c) { s.square(r, c) = dots[i][j] * scale; });
    __syncthreads();
  }

  // One rounding for both passes, so that no logit can exceed the top that the first one found.
  __device__ T mixed(T own, T next) const { return std::fma(p.mix, own, (1 - p.mix) * next); }

  const TimeTerm<T>& term;
  const Pyramid<T>& p;
  int32_t view, series, tile, level = 0, tiles = 0;
  Orbit orbit{2, 1};
};

// One block's sums for the thread's rows, over all keys of a view. Every thread of a row gets them.
// `positive` is the logit at the anchor's own step.
template <class T>
__device__ __forceinline__ void sum_keys(const TimeTask<T>& task, TimeShared<T>& s, int key_view,
                                         ExpSum<T> (&sums)[kPer<T>], T (&positive)[kPer<T>]) {
  const bool mixes = task.p.batch.seed;
#pragma unroll
  for (int i = 0; i < kPer<T>; ++i) sums[i] = {kLowest<T>, 0}, positive[i] = 0;
  for (int32_t tile = 0; tile < task.tiles; ++tile) {
    __syncthreads();
    task.point(s.columns, tile, key_view);
    task.find_logits(s, tile > 0 || key_view != task.view);
#pragma unroll
    for (int i = 0; i < kPer<T>; ++i) {
      const int r = patch_row<T>(i);
      if (s.rows.step[r] < 0) continue;
      T plain[kPer<T>], mixed[kPer<T>], top = sums[i].top;
#pragma unroll
      for (int j = 0; j < kPer<T>; ++j) {
        const int c = patch_column(j);
        const bool is_key = s.columns.step[c] >= 0, same = s.columns.step[c] == s.rows.step[r];
        if (same) positive[i] = s.square(r, c);
        plain[j] = is_key && !same ? s.square(r, c) : -INFINITY;
        mixed[j] = is_key && mixes ? task.mixed(s.square(r, c), s.square(r, c + 1)) : -INFINITY;
        top = std::fmax(top, std::fmax(plain[j], mixed[j]));
      }
      T total = sums[i].total * std::exp2(sums[i].top - top);
#pragma unroll
      for (int j = 0; j < kPer<T>; ++j)
        total += std::exp2(plain[j] - top) + std::exp2(mixed[j] - top);
      sums[i] = {top, total};
    }
  }
#pragma unroll
  for (int i = 0; i < kPer<T>; ++i) {
    const T top = warp_max<kSide>(sums[i].top);
    sums[i] = {top, warp_sum<kSide>(sums[i].total * std::exp2(sums[i].top - top))};
    positive[i] = warp_sum<kSide>(positive[i]);
  }
}

template <class T>
__global__ void __launch_bounds__(kTileThreads, 2) time_losses(TimeTerm<T> term, double* losses) {
  const TimeTask<T> task(term);
  if (task.tile >= task.tiles) {
    if (threadIdx.x == 0) losses[blockIdx.x] = 0;
    return;
  }
  TimeShared<T>& s = *dynamic_shared<TimeShared<T>>();
  const int u = task.view;
  const double weight = term.p.weights[task.level].time;
  const T per_dot = weight / term.p.temperature;
  task.point(s.rows, task.tile, u);

  ExpSum<T> own[kPer<T>], other[kPer<T>];
  T positive[kPer<T>], own_factor[kPer<T>] = {}, bits = 0;
  sum_keys<T>(task, s, u, own, positive);
  for (int v = 0; v < term.p.views; ++v) {
    if (v == u || !has_block(u, v)) continue;
    sum_keys<T>(task, s, v, other, positive);
#pragma unroll
    for (int i = 0; i < kPer<T>; ++i) {
      const int32_t step = s.rows.step[patch_row<T>(i)];
      if (step < 0 || patch_column(0) != 0) continue;
      const Contrast<T> result = contrast<ScalarMath<T>>(own[i], other[i], {positive[i], 1});
      bits += result.loss;
      own_factor[i] += result.own;
      if (!term.slopes) continue;
      task.slopes(u, u)[step] = {own[i].top, own_factor[i] * per_dot, 0};
      task.slopes(u, v)[step] = {other[i].top, result.other * per_dot, result.positive * per_dot};
    }
  }
  const double total = block_sum<double>(bits);
  if (threadIdx.x == 0) losses[blockIdx.x] = total * weight / kLog2E;
}

// The derivative of an anchor's loss by its dot product with a key, from the logits of that key
// and of its two neighbours. The key is a source of its own mix and of the one before it.
template <class T>
__device__ __forceinline__ T slope_at(const TimeTask<T>& task, Slope<T> slope, bool same_step,
                                      T before, T logit, T after) {
  T share = same_step ? 0 : std::exp2(logit - slope.top);
  if (task.p.batch.seed) {
    share += task.p.mix * std::exp2(task.mixed(logit, after) - slope.top) +
             (1 - task.p.mix) * std::exp2(task.mixed(before, logit) - slope.top);
  }
  return slope.factor * share + (same_step ? slope.positive : 0);
}

// Turns the square's logits into slopes, of the row as anchor plus the column as anchor.
template <class T>
__device__ __forceinline__ void find_slopes(const TimeTask<T>& task, TimeShared<T>& s) {
  Patch<T> slopes = {};
  Square<T>& logits = s.square;
  for_patch<T>([&](int i, int j, int r, int c) {
    if (s.rows.step[r] < 0 || s.columns.step[c] < 0) return;
    const bool same = s.rows.step[r] == s.columns.step[c];
    const T logit = logits(r, c);
    slopes[i][j] =
        slope_at(task, s.rows.slope[r], same, logits(r, c - 1), logit, logits(r, c + 1)) +
        slope_at(task, s.columns.slope[c], same, logits(r - 1, c), logit, logits(r + 1, c));
  });
  __syncthreads();
  for_patch<T>([&](int i, int j, int r, int c) { s.square(r, c) = slopes[i][j]; });
  __syncthreads();
}

template <class T>
__global__ void __launch_bounds__(kTileThreads, 2) time_gradients(TimeTerm<T> term) {
  const TimeTask<T> task(term);
  if (task.tile >= task.tiles) return;
  TimeShared<T>& s = *dynamic_shared<TimeShared<T>>();
  const int u = task.view, rows = task.places_in(task.tile);
  task.point(s.rows, task.tile, u);

  // The last chunk of features, often the only one, is summed in registers.
  const int32_t features = term.p.batch.features, last = (features - 1) / kTile<T> * kTile<T>;
  Patch<T> sums = {};
  for (int v = 0; v < term.p.views; ++v) {
    if (!has_block(u, v)) continue;
    task.fetch_slopes(s.rows, u, v);
    for (int32_t tile = 0; tile < task.tiles; ++tile) {
      task.point(s.columns, tile, v);
      task.fetch_slopes(s.columns, v, u);
      task.find_logits(s, tile > 0 || v > 0);
      find_slopes(task, s);
      accumulate<T>(sums, s.square, s.columns.chunk, rows, task.places_in(tile));
      pass_gradient<T>(s.rows, s.square, s.columns, rows, task.places_in(tile), last);
    }
  }
  s.rows.add_gradient(sums, last, features);
}

}  // namespace
}  // namespace fuzzyext::cuda
