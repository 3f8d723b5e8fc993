// The k nearest of M points to each of N queries, in D dimensions.
//
// A distance is a float32 sum of squared differences. Few are ever computed: rows are first rounded
// to 8 or 16 bits, and a matrix product gives the rough distances between the rounded rows. By the
// triangle inequality, a rough distance is off by at most the two rows' rounding errors. So this
// screen drops no neighbour, and the result is that of comparing every distance.
#pragma once

#include <cmath>

#include "kernel.h"

namespace fuzzyext {

struct NearestNeighbors {
  int64_t n_queries, n_points, features, k;  // N >= 1, M < 2^31, D >= 0, 1 <= k <= M
  const float* queries;                      // [N, D]
  const float* points;                       // [M, D]
  float* distances;                          // [N, k] squared, ascending, NaN last
  int64_t* indices;                          // [N, k] ascending among equal distances
};

// One coordinate of the centre that rows are rounded about: the median of three medians of three
// means of four points, which a few outliers cannot move. `read(pointer)` loads a V.
template <class V, class Read>
FUZZYEXT_SHARED V center_of(const float* column, int64_t rows, int64_t features, Read read) {
  constexpr int kSample = 36;
  V means[9] = {};
  for (int i = 0; i < kSample; ++i) {
    means[i % 9] += 0.25f * read(column + i * rows / kSample * features);
  }
  const auto median = [](V a, V b, V c) {
    const V low = a < b ? a : b, high = a < b ? b : a;
    return c < low ? low : c < high ? c : high;
  };
  for (int i = 0; i < 3; ++i) means[i] = median(means[i], means[i + 3], means[i + 6]);
  const V center = median(means[0], means[1], means[2]);
  return center - center == 0 ? center : V{};  // if finite
}

// A row, less the centre, as `scale` times a row of small numbers.
struct RoundedRow {
  float scale;
  float square;  // its squared length; NaN if the row cannot be screened, so that it always passes
  float error;   // at least its distance from the true row

  // Beyond these lengths squares vanish or overflow.
  static constexpr float kLeast = 1e-15f, kMost = 1e15f;

  static FUZZYEXT_SHARED RoundedRow zero() { return {0, 0, 0}; }
  static FUZZYEXT_SHARED RoundedRow unknown() { return {0, NAN, 0}; }

  // From the sums of the squares of the small numbers and of their errors. `noise` bounds the
  // relative error that float32 arithmetic adds to a squared length or to a product of two rows.
  static FUZZYEXT_SHARED RoundedRow of(float scale, float squares, float errors, float noise) {
    return {scale, scale * (scale * squares), scale * (sqrtf(errors) + sqrtf(noise * squares))};
  }

  FUZZYEXT_SHARED float relative_error() const {
    if (!(square > 0)) return 0;
    return sqrtf(square) > error ? error / (sqrtf(square) - error) : kMost;
  }
};

// The worst rounding among the points. The relative bound keeps an outlier from blunting the
// screen.
struct WorstRounding {
  float error, relative_error;
};

// What the rough and the true distances from one query say about each other. All are squared.
class Screen {
 public:
  Screen() = default;
  FUZZYEXT_SHARED Screen(RoundedRow query, WorstRounding points)
      : own_(query.error + 4 * RoundedRow::kLeast),
        length_(sqrtf(query.square) + query.error),
        points_(points) {}

  // No point within a true distance of `distance` has a rough distance above this.
  FUZZYEXT_SHARED float limit_from_true(float distance) const {
    const float root = widen(sqrtf(distance));
    return root * root;
  }

  // The same for the points that may be nearer than one at this rough distance.
  FUZZYEXT_SHARED float limit_from_rough(float rough) const {
    const float root = widen(widen(sqrtf(rough < 0 ? 0 : rough)));
    return root * root;
  }

 private:
  FUZZYEXT_SHARED float widen(float distance) const {
    const float theirs = points_.relative_error * (length_ + distance);
    return distance + own_ + (theirs < points_.error ? theirs : points_.error);
  }

  float own_, length_;
  WorstRounding points_;
};

// Orders neighbours as one integer: by distance, with NaN last, and then by index.
FUZZYEXT_SHARED int64_t neighbor_key(uint32_t distance_bits, int64_t index) {
  return int64_t{distance_bits > 0x7f800000u ? 0x7fc00000u : distance_bits} << 32 | index;
}

}  // namespace fuzzyext
