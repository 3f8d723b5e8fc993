// The sums of a tile at large K, from two products in 16 bits.
//
// The first gives rough distances. A row's few heavy clusters, whose weights could feel that error,
// get true distances and are added in float32. The light weights go through the second product,
// except for clusters to which all that were ever left out come to under kNegligible of their
// total.
#pragma once

#include "fcm_accumulator.h"
#include "formats.h"

namespace fuzzyext {
namespace {

class RoughSums {
  using V = Vec<float>;
  using Word = Narrow::Word;
  static constexpr int kN = kLanes<float>, kPack = Narrow::kPack, kVectors = kRowVectors<float>;
  static constexpr float kLength = 32000;  // of a rounded operand, so that products fit in 32 bits
  static constexpr float kNegligible = 1e-5f;

 public:
  // Whether a call gains by it.
  static bool suits(const FcmInput<float>& in) {
    const bool large = in.features >= 13 && in.clusters * in.features >= 6144;
    return kPack > 1 && in.centers.data && large && in.clusters >= 40 && in.rows >= 4 * kRows &&
           in.features <= 1 << 14 && in.clusters <= 1 << 16;
  }

  RoughSums(const FcmInput<float>& in, Plan<float>::Memory& memory)
      : clusters_(in.clusters),
        features_(in.features),
        depth_(ceil_div(features_, kPack)),
        padded_(round_up(features_, kN)),
        most_heavy_(kRows * (clusters_ / 16 + 1)) {
    const int64_t tiled = round_up(clusters_, kTileRows);
    centers_ = reinterpret_cast<Word*>(memory.take(tiled * depth_));
    rows_ = reinterpret_cast<Word*>(memory.take(kRows * round_up(features_, kTileVectors * kN)));
    weights_ = reinterpret_cast<Word*>(memory.take(tiled * kRows / kPack));
    heavy_ = reinterpret_cast<int32_t*>(memory.take(most_heavy_ + kRows));
    light_ = reinterpret_cast<int32_t*>(memory.take(clusters_));
    for (float** array : {&center_scales_, &center_squares_, &masses_, &allowances_}) {
      *array = memory.take(round_up(clusters_, kRows));
    }
    feature_scales_ = memory.take(padded_);
  }

  // Rounds a problem's centres. `spare` holds a tile.
  void start(const FcmInput<float>& in, int64_t problem, const float* shift, Columns<float> spare) {
    std::memset(centers_, 0, round_up(clusters_, kTileRows) * depth_ * sizeof(Word));
    std::memset(weights_, 0, round_up(clusters_, kTileRows) * kRows / kPack * sizeof(Word));
    std::memset(allowances_, 0, clusters_ * sizeof(float));
    refusals_ = 0;
    for (int64_t first = 0; first < clusters_; first += kRows) {
      spare.read(in.centers[problem] + first * features_, clusters_ - first, features_);
      if (!round_tile(spare, shift, center_scales_ + first, center_squares_ + first)) {
        refusals_ = kMostRefusals;
      }
      for (int64_t k = first; k < min(first + kRows, clusters_); ++k) {
        for (int64_t d = 0; d < depth_; ++d)
          centers_[k * depth_ + d] = rows_[d * kRows + k - first];
      }
    }
  }

  // Adds the tile at `first`, whose columns are `x`. It declines, and adds nothing, where rounding
  // would decide too much. `values` and `spare` are overwritten.
  bool add(const FcmInput<float>& in, const Fuzzifier<float> fuzzifier, int64_t problem,
           int64_t first, Columns<float> x, Columns<float> values, float* spare,
           Accumulator<float>& accumulator, Prefetcher ahead) {
    if (refusals_ >= kMostRefusals) return false;
    alignas(64) float scales[kRows], squares[kRows];
    int64_t heavy = -1;
    if (round_tile(x, accumulator.shift(), scales, squares) && (in.m == 1 || alike(squares))) {
      measure(scales, squares, values, ahead);
      heavy = find_heavy(in.m, squares, values);
    }
    refusals_ = heavy < 0 ? refusals_ + 1 : 0;
    if (heavy < 0) return false;

    const int64_t count = min(kRows, in.rows - first);
    const float* rows = in.x[problem] + first * features_;
    const auto row_of = [&](int32_t cell) {
      return rows + min(cell % kRows, count - 1) * features_;
    };
    V least[kVectors], factors[kVectors];  // a row's factor turns its values into weights
    for (int v = 0; v < kVectors; ++v) {
      least[v] = splat(INFINITY), factors[v] = sample_weights(in, problem, first, v);
    }
    bool on_center = false;
    for (int64_t i = 0; i < heavy; ++i) {
      const float* center = in.centers[problem] + heavy_[i] / kRows * features_;
      const float found = values.data[heavy_[i]] = distance(row_of(heavy_[i]), center);
      of_row(least, heavy_[i]) = min(of_row(least, heavy_[i]), found);
      on_center |= found == 0;
    }
    if (in.m > 1 && on_center) return false;
    accumulator.add_objective(
        in.m == 1 ? harden(values, heavy, least, factors)
                  : fuzzifier.unscaled_weights(values.lanes(0).values, least, factors));

    float heavy_mass = 0;
    for (int64_t i = 0; i < heavy; ++i) {
      const float weight = std::exchange(values.data[heavy_[i]], 0) * of_row(factors, heavy_[i]);
      if (weight == 0) continue;
      accumulator.add_row(heavy_[i] / kRows, weight, row_of(heavy_[i]));
      allowances_[heavy_[i] / kRows] += kNegligible * weight;
      heavy_mass += weight;
    }
    if (in.m == 1) return true;
    if (weigh(values, factors) <= heavy_mass) {
      add_light(values, rows, count, accumulator);
    } else {
      accumulator.add(values, rows, count, x, spare);
    }
    return true;
  }

 private:
  static constexpr int kMostRefusals = 4;  // in a row, after which a task stops trying

  // Puts the tile less the shift into rows_, as [depth, kRows]. Returns whether all its lengths
  // have squares that neither overflow nor vanish.
  bool round_tile(Columns<float> x, const float* shift, float* scales, float* squares) const {
    const int64_t features = features_, depth = depth_;
    Word* to = rows_;
    V sums[kVectors] = {};
    for (int64_t d = 0; d < features; ++d) {
      FUZZYEXT_UNROLL for (int v = 0; v < kVectors; ++v) {
        const V value = x.lanes(v)[d] - shift[d];
        sums[v] += value * value;
      }
    }
    V inverses[kVectors], unusable{};
    FUZZYEXT_UNROLL for (int v = 0; v < kVectors; ++v) {
      store(squares + v * kN, sums[v]);
      unusable += sums[v] < 1e30f ? V{} : splat(1.0f);
      const V length = sqrt(sums[v]) + 1e-15f;
      store(scales + v * kN, length / kLength);
      inverses[v] = kLength / length;
    }
    for (int64_t word = 0; word < depth; ++word) {
      FUZZYEXT_UNROLL for (int v = 0; v < kVectors; ++v) {
        store(to + word * kRows + v * kN, pack<Narrow>([&](int half) {
                const int64_t d = word * kPack + half;
                return half && d == features ? V{} : (x.lanes(v)[d] - shift[d]) * inverses[v];
              }));
      }
    }
    return reduce_sum(unusable) == 0;
  }

  // Whether no few rows dwarf the others, which share their scale in the second product.
  static bool alike(const float* squares) {
    float most = 0;
    int small = 0;
    for (int v = 0; v < kVectors; ++v) most = max(most, reduce_max(load(squares + v * kN)));
    for (int r = 0; r < kRows; ++r) small += 256 * squares[r] < most;
    return 2 * small < kRows;
  }

  __attribute__((noinline)) void measure(const float* scales, const float* squares,
                                         Columns<float> out, Prefetcher ahead) const {
    const int64_t depth = depth_;
    with_op<Narrow>([&](auto op) FUZZYEXT_INLINE_LAMBDA {
      for (int r = 0; r < kRows; r += kTileVectors * kN) {
        for (int64_t k = 0; k < clusters_; k += kTileRows) {
          Vec<Word> sum[kTileRows][kTileVectors] = {};
          multiply_tile(sum, centers_ + k * depth, depth, 1, rows_ + r, kRows, depth, op,
                        [&] { ahead(); });
          FUZZYEXT_UNROLL for (int i = 0; i < kTileRows; ++i) {
            if (k + i >= clusters_) break;
            const float scale = -2 * center_scales_[k + i], square = center_squares_[k + i];
            FUZZYEXT_UNROLL for (int v = 0; v < kTileVectors; ++v) {
              const V product = __builtin_convertvector(sum[i][v], V) * load(scales + r + v * kN);
              store(out[k + i] + r + v * kN,
                    product * scale + (load(squares + r + v * kN) + square));
            }
          }
        }
      }
    });
  }

  // Lists the heavy cells of `rough`, and returns their number, or -1 if there are too many.
  int64_t find_heavy(double m, const float* squares, Columns<float> rough) const {
    V least[kVectors], nearest[kVectors], heavy[kVectors];
    FUZZYEXT_UNROLL for (int v = 0; v < kVectors; ++v) least[v] = rough.lanes(v)[0];
    for (int64_t k = 1; k < clusters_; ++k) {
      FUZZYEXT_UNROLL for (int v = 0; v < kVectors; ++v) least[v] =
          min(least[v], rough.lanes(v)[k]);
    }
    // A rough distance is off by at most `bound` (|x| + |c|)^2, and as a rule by 3e-5 |x|^2. A
    // weight moves `power` times as much as its distance, and is heavy if that is over 3e-5 of the
    // largest.
    const auto features = static_cast<float>(features_);
    const float bound = std::sqrt(features) / (2 * kLength) + (features + 16) * 0x1p-23f;
    const auto power = static_cast<float>(m == 1 ? 1 : m / (m - 1));
    V errors{};
    FUZZYEXT_UNROLL for (int v = 0; v < kVectors; ++v) {
      const V square = load(squares + v * kN) + 1e-29f;
      nearest[v] = (max(least[v], V{}) + 16 * bound * square) * (1 + 5 * bound);
      const V error = power * square / nearest[v];
      heavy[v] = nearest[v] * real_power(max(error, splat(1.0f)), 1 / power);
      errors = max(errors, error);
    }
    const int64_t count = list_within(rough, m == 1 ? nearest : heavy);
    // Many heavy weights are each small, and their errors cancel.
    return count < 0 && m > 1 && reduce_max(errors) < 32 ? list_within(rough, nearest) : count;
  }

  int64_t list_within(Columns<float> rough, const V (&limits)[kVectors]) const {
    int64_t count = 0;
    int32_t* heavy = heavy_;
    for (int64_t k = 0, clusters = clusters_; k < clusters; ++k) {
      uint64_t beyond = 0;
      FUZZYEXT_UNROLL for (int v = 0; v < kVectors; ++v) {
        beyond |= uint64_t{bits_above(rough.lanes(v)[k], limits[v])} << v * kN;
      }
      for (uint64_t within = ~beyond; within; within &= within - 1) {
        heavy[count++] = static_cast<int32_t>(k * kRows + __builtin_ctzll(within));
      }
      if (count > most_heavy_) return -1;
    }
    return count;
  }

  float distance(const float* x, const float* center) const {
    V sum{};
    for_vectors<float>(features_, [&](int64_t d, auto read) FUZZYEXT_INLINE_LAMBDA {
      const V difference = read(x + d) - read(center + d);
      sum += difference * difference;
    });
    return reduce_sum(sum);
  }

  static float& of_row(V (&lanes)[kVectors], int32_t cell) {
    return reinterpret_cast<float*>(lanes)[cell % kRows];
  }

  // Turns the heavy cells' distances into the memberships of m = 1, and returns the objective.
  V harden(Columns<float> values, int64_t heavy, V (&least)[kVectors],
           V (&factors)[kVectors]) const {
    V ties[kVectors] = {}, objective{};
    for (int64_t i = 0; i < heavy; ++i) {
      float& value = values.data[heavy_[i]];
      of_row(ties, heavy_[i]) += value = value == of_row(least, heavy_[i]);
    }
    for (int v = 0; v < kVectors; ++v) objective += factors[v] * least[v], factors[v] /= ties[v];
    return objective;
  }

  // Scales the light weights, finds each cluster's mass of them, and returns their sum.
  float weigh(Columns<float> weights, const V (&factors)[kVectors]) const {
    V total{};
    for (int64_t k = 0; k < clusters_; ++k) {
      V mass{};
      FUZZYEXT_UNROLL for (int v = 0; v < kVectors; ++v) mass +=
          abs(weights.lanes(v)[k] *= factors[v]);
      masses_[k] = reduce_sum(mass);
      total += mass;
    }
    return reduce_sum(total);
  }

  // Here word r holds rows r and r + kHalf. The weights of a cluster add up to kLength.
  __attribute__((noinline)) void add_light(Columns<float> weights, const float* x, int64_t rows,
                                           const Accumulator<float>& accumulator) const {
    constexpr int kHalf = kRows / kPack;
    int64_t count = 0;
    for (int64_t k = 0; k < clusters_; ++k) {
      if (masses_[k] <= allowances_[k] || masses_[k] < 1e-32f) {
        allowances_[k] -= masses_[k];
        continue;
      }
      const float scale = masses_[k] / kLength, inverse = kLength / masses_[k];
      V total{};
      FUZZYEXT_UNROLL for (int r = 0; r < kHalf; r += kN) {
        store(weights_ + count * kHalf + r, pack<Narrow>([&](int half) {
                const V whole = round(load(weights[k] + r + half * kHalf) * inverse);
                total += whole;
                return whole;
              }));
      }
      accumulator.add_total(k, total * scale);
      masses_[count] = scale, light_[count++] = static_cast<int32_t>(k);
    }
    if (!count) return;

    const int64_t features = features_, padded = padded_;
    for_vectors<float>(features, [&](int64_t d, auto read) FUZZYEXT_INLINE_LAMBDA {
      const V shift = read(accumulator.shift() + d);
      const auto row = [&](int64_t r) { return read(x + min(r, rows - 1) * features + d) - shift; };
      V peak = splat(1e-30f);
      for (int r = 0; r < kHalf; ++r) peak = max(peak, max(abs(row(r)), abs(row(kRows - 1 - r))));
      store(feature_scales_ + d, peak / kLength);
      const V inverse = kLength / peak;
      Word* to =
          rows_ + d / (kTileVectors * kN) * (kHalf * kTileVectors * kN) + d % (kTileVectors * kN);
      for (int r = 0; r < kHalf; ++r) {
        store(to + r * kTileVectors * kN,
              pack<Narrow>([&](int half) { return row(r + half * kHalf) * inverse; }));
      }
    });
    with_op<Narrow>([&](auto op) FUZZYEXT_INLINE_LAMBDA {
      for (int64_t first = 0; first < count; first += kTileRows) {
        for_tiles<kTileVectors>(
            padded / kN, [&](int64_t vector, auto vectors) FUZZYEXT_INLINE_LAMBDA {
              constexpr int kSize = vectors;
              const int64_t d = vector * kN;
              Vec<Word> sum[kTileRows][kSize] = {};
              multiply_tile(sum, weights_ + first * kHalf, kHalf, 1, rows_ + d * kHalf,
                            kTileVectors * kN, kHalf, op);
              FUZZYEXT_UNROLL for (int i = 0; i < kTileRows; ++i) {
                if (first + i >= count) break;
                float* to = accumulator.sums(light_[first + i]) + d;
                const float scale = masses_[first + i];
                FUZZYEXT_UNROLL for (int v = 0; v < kSize; ++v) {
                  const V value =
                      __builtin_convertvector(sum[i][v], V) * load(feature_scales_ + d + v * kN);
                  store(to + v * kN, load(to + v * kN) + value * scale);
                }
              }
            });
      }
    });
  }

  int64_t clusters_, features_, depth_, padded_, most_heavy_;
  Word *centers_, *rows_, *weights_;
  int32_t *heavy_, *light_;
  float *center_scales_, *center_squares_, *masses_, *allowances_, *feature_scales_;
  int refusals_;
};

}  // namespace
}  // namespace fuzzyext
