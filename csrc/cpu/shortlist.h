// The points that may still be among the k nearest of each query.
//
// A point joins a query's shortlist if its rough distance is within the query's limit. A full list
// is pruned, which lowers the limit. Only what survives gets a true distance.
#pragma once

#include <algorithm>

#include "../neighbors.h"
#include "simd.h"

namespace fuzzyext {
namespace {

constexpr int64_t kBlock = 192;  // whole tiles and panels; a square stays in the L2 cache
using Square = float[kBlock][kBlock];

// A value with k of the n values at or below it, and few more; infinite if there is none.
inline float kth_bound(const float* values, int64_t n, int64_t k) {
  using V = Vec<float>;
  constexpr int kN = kLanes<float>, kMostHalvings = 16;
  const int64_t whole = n / kN * kN;
  const int rest = static_cast<int>(n - whole);
  const V last = lane_index<float>() < rest ? load(values + whole, rest) : splat(NAN);
  const auto for_each = [&](auto use) FUZZYEXT_INLINE_LAMBDA {
    for (int64_t i = 0; i < whole; i += kN) use(load(values + i));
    use(last);
  };
  V lows = splat(INFINITY), highs = splat(-INFINITY);
  for_each([&](V x) { lows = min(x, lows), highs = max(x, highs); });
  float low = reduce_min(lows), high = reduce_max(highs), bound = INFINITY;
  if (k == 1 || low == INFINITY) return low;
  for (int halving = 0; halving < kMostHalvings; ++halving) {
    const float middle = 0.5f * (low + high);
    Vec<int32_t> counts{};
    for_each([&](V x) { counts = x <= middle ? counts + 1 : counts; });
    const int64_t count = reduce_sum(counts);
    if (count >= k && count <= k + k / 8 + 1) return middle;
    (count < k ? low : high) = middle;
    bound = count < k ? bound : middle;
  }
  return bound;
}

// Writes n distinct keys in order, with no branch on their values: short runs by counting the
// smaller keys, and long ones by merging. Both arrays have room for a further vector.
inline void sort_keys(int64_t* keys, int64_t n, int64_t* sorted) {
  constexpr int kN = kLanes<int64_t>;
  if (n > 8 * kN) {
    const int64_t half = n / 2;
    sort_keys(keys, half, sorted);
    sort_keys(keys + half, n - half, sorted + half);
    std::copy_n(sorted, n, keys);
    // From both ends at once, so that neither half runs out.
    const int64_t *low[] = {keys, keys + half}, *high[] = {keys + half - 1, keys + n - 1};
    for (int64_t i = 0; i < half; ++i) {
      const bool first = *low[0]<*low[1], last = *high[0]> * high[1];
      sorted[i] = min(*low[0], *low[1]), sorted[n - 1 - i] = max(*high[0], *high[1]);
      low[0] += first, low[1] += !first, high[0] -= last, high[1] -= !last;
    }
    if (n % 2) sorted[half] = low[0] <= high[0] ? *low[0] : *low[1];
    return;
  }
  for (int64_t i = 0; i < n; i += kN) {
    const Vec<int64_t> own = load(keys + i);
    Vec<int64_t> ranks{};
    for (int64_t j = 0; j < n; ++j) ranks = keys[j] < own ? ranks + 1 : ranks;
    ranks = lane_index<int64_t>() < n - i ? ranks : splat(n);
    FUZZYEXT_UNROLL for (int lane = 0; lane < kN; ++lane) sorted[ranks[lane]] = own[lane];
  }
}

// The shortlists of a run of queries. Until a query is finished, its row of the output indices
// holds the keys of its nearest points so far.
class Shortlists {
 public:
  struct alignas(32) State {
    Screen screen;
    int64_t query;
    int32_t listed, found;
  };

  // Room for `count` queries.
  Shortlists(const NearestNeighbors& a, int64_t count, Context& context)
      : a_(a),
        capacity_(min(3 * a.k + 64, a.n_points + 1)),
        limits_(context.scratch<float>(round_up(count, 64))),
        states_(context.scratch<State>(count)),
        rough_(context.scratch<float>(count * capacity_)),
        points_(context.scratch<int32_t>(count * capacity_)) {}

  // The number of int64 that the `spare` arguments hold.
  int64_t spare_size() const { return round_up(2 * (capacity_ + a_.k + 16), 8); }

  void start(int64_t list, int64_t query, Screen screen) const {
    states_[list] = {screen, query, 0, 0};
    limits_[list] = INFINITY;
  }

  // Offers rough[i][j] for i < rows and j < columns: point + j to list + i, or if `Mirrored`,
  // point + i to list + j.
  template <bool Mirrored>
  void offer(const Square& rough, int rows, int columns, int64_t list, int64_t point,
             int64_t* spare) const {
    for (int i = 0; !Mirrored && i < rows && columns > a_.k; ++i) {
      if (limits_[list + i] < INFINITY) continue;
      lower(list + i,
            states_[list + i].screen.limit_from_rough(kth_bound(rough[i], columns, a_.k)));
    }
    // Few pass, and no branch could predict which. So runs of 64 become masks first.
    uint64_t masks[kBlock * kBlock / 64 + 1];
    uint16_t starts[kBlock * kBlock / 64 + 1];
    int count = 0;
    for (int j = 0; j < columns; j += 64) {
      const uint64_t past_end = columns - j < 64 ? ~uint64_t{0} << (columns - j) : 0;
      for (int i = 0; i < rows; ++i) {
        uint64_t beyond = past_end;
        FUZZYEXT_UNROLL for (int v = 0; v < 64; v += kN) {
          const auto limit = Mirrored ? load(limits_ + list + j + v) : splat(limits_[list + i]);
          beyond |= uint64_t{bits_above(load(rough[i] + j + v), limit)} << v;
        }
        masks[count] = ~beyond, starts[count] = static_cast<uint16_t>(i << 8 | j);
        count += ~beyond != 0;
      }
    }
    const Shortlists self = *this;  // a copy that the stores cannot alias
    for (int at = 0; at < count; ++at) {
      const int i = starts[at] >> 8, first = starts[at] & 255;
      for (uint64_t mask = masks[at]; mask; mask &= mask - 1) {
        const int j = first + __builtin_ctzll(mask);
        const int64_t to = list + (Mirrored ? j : i);
        if (self.add(to, rough[i][j], point + (Mirrored ? i : j))) prune(to, spare);
      }
    }
  }

  // Offers a point with no screen.
  void offer_unseen(int64_t list, int64_t point, int64_t* spare) const {
    if (add(list, NAN, point)) settle(list, spare);
  }

  // Writes the query's row of the output.
  void finish(int64_t list, int64_t* spare) const {
    settle(list, spare);
    for (int64_t at = states_[list].query * a_.k, end = at + a_.k; at < end; ++at) {
      a_.distances[at] = distance_of(a_.indices[at]);
      a_.indices[at] &= INT32_MAX;
    }
  }

 private:
  static constexpr int kN = kLanes<float>;

  static float distance_of(int64_t key) { return bit_cast<float>(static_cast<int32_t>(key >> 32)); }
  void lower(int64_t list, float limit) const { limits_[list] = min(limit, limits_[list]); }

  // Returns whether the list is full.
  FUZZYEXT_INLINE bool add(int64_t list, float rough, int64_t point) const {
    const int32_t place = states_[list].listed++;
    rough_[list * capacity_ + place] = rough;
    points_[list * capacity_ + place] = static_cast<int32_t>(point);
    return place + 1 == capacity_;
  }

  // Drops the entries beyond the limit.
  void trim(int64_t list) const {
    float* rough = rough_ + list * capacity_;
    int32_t* points = points_ + list * capacity_;
    const float limit = limits_[list];
    int32_t kept = 0;
    for (int32_t i = 0, n = states_[list].listed; i < n; ++i) {
      const float distance = rough[i];
      rough[kept] = distance, points[kept] = points[i];
      kept += !(distance > limit);
    }
    states_[list].listed = kept;
  }

  __attribute__((noinline)) void prune(int64_t list, int64_t* spare) const {
    const State& state = states_[list];
    const float kth = kth_bound(rough_ + list * capacity_, state.listed, a_.k);
    lower(list, state.screen.limit_from_rough(kth));
    trim(list);
    if (4 * state.listed > 3 * capacity_) settle(list, spare);
  }

  // Empties a list into the query's nearest points. The most promising entries go first, since
  // their true distances rule out most of the others.
  __attribute__((noinline)) void settle(int64_t list, int64_t* spare) const {
    State& state = states_[list];
    float* rough = rough_ + list * capacity_;
    int32_t* points = points_ + list * capacity_;
    int64_t *nearest = a_.indices + state.query * a_.k, *keys = spare, n = state.found;
    std::copy_n(nearest, n, keys);
    const float kth = state.listed > a_.k + 1 ? kth_bound(rough, state.listed, a_.k) : INFINITY;
    if (kth < INFINITY) {
      int32_t kept = 0;
      for (int32_t i = 0, listed = state.listed; i < listed; ++i) {
        const float distance = rough[i];
        rough[kept] = distance, keys[n] = points[kept] = points[i];
        kept += !(distance <= kth), n += distance <= kth;
      }
      state.listed = kept;
      measure(state.query, keys + state.found, n - state.found);
      const int64_t furthest = *std::max_element(keys + state.found, keys + n);
      lower(list, state.screen.limit_from_true(distance_of(furthest)));
      trim(list);
    }
    std::copy_n(points, state.listed, keys + n);
    measure(state.query, keys + n, state.listed);
    n += std::exchange(state.listed, 0);

    state.found = static_cast<int32_t>(min(n, a_.k));
    int64_t* least = spare + spare_size() / 2;
    sort_keys(keys, n, least);
    std::copy_n(least, state.found, nearest);
    if (n >= a_.k) lower(list, state.screen.limit_from_true(distance_of(least[a_.k - 1])));
  }

  // Turns n indices of points into keys.
  void measure(int64_t query, int64_t* keys, int64_t n) const {
    constexpr int kAtOnce = 4;
    const int64_t features = a_.features;
    const float* x = a_.queries + query * features;
    for (int64_t i = 0; i < n; i += kAtOnce) {
      const float* rows[kAtOnce];
      FUZZYEXT_UNROLL for (int r = 0; r < kAtOnce; ++r) {
        rows[r] = a_.points + keys[min(i + r, n - 1)] * features;
      }
      Vec<float> sums[kAtOnce] = {};
      for_vectors<float>(features, [&](int64_t d, auto read) FUZZYEXT_INLINE_LAMBDA {
        const Vec<float> own = read(x + d);
        FUZZYEXT_UNROLL for (int r = 0; r < kAtOnce; ++r) {
          const Vec<float> difference = own - read(rows[r] + d);
          sums[r] += difference * difference;
        }
      });
      FUZZYEXT_UNROLL for (int r = 0; r < kAtOnce; ++r) {
        if (i + r >= n) break;
        keys[i + r] = neighbor_key(bit_cast<uint32_t>(reduce_sum(sums[r])), keys[i + r]);
      }
    }
  }

  const NearestNeighbors a_;
  const int64_t capacity_;
  float* const limits_;
  State* const states_;
  float* const rough_;
  int32_t* const points_;
};

}  // namespace
}  // namespace fuzzyext
