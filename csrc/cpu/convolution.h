// The dilated convolutions of encoder.h, on one series at a time.
//
// `Fast` convolutions round a series' rows to 16-bit integers under one scale. They also use
// Winograd's F(4, 3), which gets four outputs, a dilation apart, from six products in place of
// twelve.
#pragma once

#include "../encoder.h"
#include "formats.h"
#include "matrix.h"

namespace fuzzyext {
namespace {

using V = Vec<float>;
constexpr int kN = kLanes<float>;

template <bool Fast>
using FormatOf = std::conditional_t<Fast, Narrow, Float32>;

// Squares of smaller lengths would vanish.
constexpr float kLeastLength = 1e-18f;

// Folds the n rows of x into `into`, channel by channel.
template <class Op>
FUZZYEXT_INLINE void fold_rows(const float* x, int64_t n, float* into, Op op) {
  V total[kWidth / kN];
  FUZZYEXT_UNROLL for (int v = 0; v < kWidth / kN; ++v) total[v] = load(into + v * kN);
  for (int64_t t = 0; t < n; ++t) {
    FUZZYEXT_UNROLL for (int v = 0; v < kWidth / kN; ++v) {
      total[v] = op(total[v], load(x + t * kWidth + v * kN));
    }
  }
  FUZZYEXT_UNROLL for (int v = 0; v < kWidth / kN; ++v) store(into + v * kN, total[v]);
}

// The scale for each channel at which its n values have a length of `length`, and its inverse.
inline void scale_channels(const float* x, int64_t n, float length, float* scales,
                           float* inverses) {
  std::memset(scales, 0, kWidth * sizeof(float));
  fold_rows(x, n, scales, [](V sum, V value) { return sum + value * value; });
  for (int c = 0; c < kWidth; ++c) {
    scales[c] = (std::sqrt(scales[c]) + kLeastLength) / length;
    inverses[c] = 1 / scales[c];
  }
}

template <class T>
void zero_rows(T* rows, int64_t count, int width = kWidth) {
  if (count > 0) std::memset(rows, 0, count * width * sizeof(T));
}

template <bool Fast>
class Convolution {
  using Format = FormatOf<Fast>;
  using Word = typename Format::Word;
  static constexpr bool kScaled = Format::kPack > 1;
  static constexpr int kRow = kWidth / Format::kPack;  // word c holds channels c and c + kRow
  static constexpr int kMatrix = kRow * kWidth;
  static constexpr int kOutputs = 4, kPoints = 6;  // of one group under Winograd
  static constexpr int kMargin = kTileRows;        // zero rows, so that a tile may overhang

  // Winograd's transform of rows adds up to 10 of them. At these limits its results fit in 16 bits,
  // and their products with a column of weights in 32.
  static constexpr float kMostValue = 3270, kMostRowLength = 8100, kColumnLength = 26000;

 public:
  // One layer's weights.
  struct alignas(64) Weights {
    Word taps[kTaps][kMatrix];
    Word points[Fast ? kPoints : 1][Fast ? kMatrix : kN];
    float tap_scales[kWidth], point_scales[kPoints][kWidth];
  };

  // `backward` swaps in with out and mirrors the taps.
  static const Weights* pack_weights(const EncoderShape& a, bool backward, Context& context) {
    Weights* packed = context.scratch<Weights>(2 * a.blocks);
    context.parallel_for(2 * a.blocks, [&](int64_t layer, int) {
      const FlushSubnormals flush;
      const float* taps = a.weight + layer * kLayerWeights;
      alignas(64) float swapped[kLayerWeights];
      for (int tap = 0; backward && tap < kTaps; ++tap) {
        float* to = swapped + (kTaps - 1 - tap) * kWidth * kWidth;
        for_transposed(
            taps + tap * kWidth * kWidth, kWidth, kWidth, kWidth,
            [to](int64_t row, int64_t column, V x) { store(to + row * kWidth + column, x); });
      }
      taps = backward ? swapped : taps;
      pack_matrices(taps, kTaps, packed[layer].taps[0], packed[layer].tap_scales);
      if (Fast && a.steps > 2 * a.dilation(layer)) pack_points(taps, packed[layer]);
    });
    return packed;
  }

  // The room in floats that the constructor needs.
  static int64_t room(int64_t steps) { return (steps + 2 * kMargin) * kRow; }
  explicit Convolution(float* room) : rows_(reinterpret_cast<Word*>(room) + kMargin * kRow) {}

  // Takes activate(x) [n, 64] as the input. size(x) must be at least its magnitude.
  template <class Activate, class Size>
  FUZZYEXT_INLINE void set_input(const float* x, int64_t n, Activate activate, Size size) {
    n_ = n;
    scale_ = kScaled ? find_scale(x, n, size) : 1;
    const float inverse = kScaled ? 1 / scale_ : 1;
    Word* rows = rows_;
    for (int64_t t = 0; t < n; ++t) {
      FUZZYEXT_UNROLL for (int c = 0; c < kRow; c += kN) {
        store(rows + t * kRow + c, pack<Format>([&](int half) FUZZYEXT_INLINE_LAMBDA {
                return activate(load(x + t * kWidth + c + half * kRow)) * inverse;
              }));
      }
    }
    zero_rows(rows - kMargin * kRow, kMargin, kRow);
    zero_rows(rows + n * kRow, kMargin, kRow);
  }

  // Calls finish(offset into [n, 64], channel, sum) on each vector of the result.
  template <class Finish>
  FUZZYEXT_INLINE void run(const Weights& weights, int64_t dilation, const Finish finish) const {
    const int64_t n = n_;
    int64_t t = 0;
    if constexpr (Fast) {
      // Each stretch of four dilations has one group for each step of the first. The last stretch
      // is short, and may need fewer products without Winograd.
      const int64_t whole = n / (kOutputs * dilation), rest = n % (kOutputs * dilation);
      const int64_t more = min(rest, dilation), direct = kTaps * rest - (whole ? 1 : 2) * more;
      const bool all = kPoints * more < direct;
      run_groups(weights, dilation, whole * dilation + (all ? more : 0), finish);
      t = all ? n : n - rest;
    }
    const float scale = scale_;
    for (; t < n; t += kTileRows) {
      Product products[kTaps];
      int count = 0;
      for (int tap = 0; tap < kTaps; ++tap) {  // one that sees only padding is skipped
        const int64_t from = t + (tap - 1) * dilation;
        if (from > -kTileRows && from < n)
          products[count++] = {rows_ + from * kRow, weights.taps[tap]};
      }
      alignas(64) float tile[kTileRows * kWidth];
      const int rows = static_cast<int>(min<int64_t>(kTileRows, n - t));
      add_products(products, count, rows, weights.tap_scales, tile);
      for (int r = 0; r < rows; ++r) {
        FUZZYEXT_UNROLL for (int c = 0; c < kWidth; c += kN) {
          const V sum = load(tile + r * kWidth + c);
          finish((t + r) * kWidth + c, c, kScaled ? sum * scale : sum);
        }
      }
    }
  }

 private:
  struct Product {
    const Word *rows, *matrix;
  };

  // Matrices whose products are added up share a scale for each column.
  static void pack_matrices(const float* from, int count, Word* to, float* scales) {
    alignas(64) float inverses[kWidth];
    if (kScaled) scale_channels(from, count * kWidth, kColumnLength, scales, inverses);
    for (int matrix = 0; matrix < count; ++matrix, from += kWidth * kWidth, to += kMatrix) {
      for (int i = 0; i < kMatrix; i += kN) {
        store(to + i, pack<Format>([&](int half) {
                const V value = load(from + i + half * kMatrix);
                return kScaled ? value * load(inverses + i % kWidth) : value;
              }));
      }
    }
  }

  // The taps as a polynomial at 0, 1, -1, 2, -2 and infinity, with the factors of interpolation.
  static void pack_points(const float* taps, Weights& to) {
    constexpr float kMix[kPoints][kTaps] = {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4},
                                            {1, 2, 4}, {1, -2, 4},   {0, 0, 24}};
    constexpr int kSize = kWidth * kWidth;
    for (int point = 0; point < kPoints; ++point) {
      alignas(64) float mixed[kSize];
      for (int i = 0; i < kSize; i += kN) {
        V sum{};
        FUZZYEXT_UNROLL for (int tap = 0; tap < kTaps; ++tap) {
          sum += kMix[point][tap] / 24 * load(taps + tap * kSize + i);
        }
        store(mixed + i, sum);
      }
      pack_matrices(mixed, 1, to.points[point], to.point_scales[point]);
    }
  }

  // NaN if x is not finite.
  template <class Size>
  static FUZZYEXT_INLINE float find_scale(const float* x, int64_t n, Size size) {
    V peaks{}, longest{}, total{};
    for (int64_t t = 0; t < n; ++t) {
      V peak{}, squares{};
      FUZZYEXT_UNROLL for (int c = 0; c < kWidth; c += kN) {
        const V value = size(load(x + t * kWidth + c));
        peak = c ? max(peak, value) : value, squares += value * value;
      }
      peaks = max(peaks, peak), longest = max(longest, squares), total += squares;
    }
    const float length = std::sqrt(reduce_sum(longest + 0.0f * total)) + kLeastLength;
    return max(reduce_max(peaks) / kMostValue, length / kMostRowLength);
  }

  // out [rows, 64] = the sum of the products, for up to kTileRows rows. Kept out of line: beside
  // its callers' work, the accumulators no longer fit in registers.
  __attribute__((noinline)) static void add_products(const Product* products, int count, int rows,
                                                     const float* scales, float* out) {
    const auto add = [&](auto tile_rows, auto op) FUZZYEXT_INLINE_LAMBDA {
      constexpr int kRows = tile_rows;
      for (int column = 0; column < kWidth; column += kTileVectors * kN) {
        Vec<Word> sum[kRows][kTileVectors] = {};
        for (const Product* p = products; p < products + count; ++p) {
          multiply_tile(sum, p->rows, kRow, 1, p->matrix + column, kWidth, kRow, op);
        }
        FUZZYEXT_UNROLL for (int v = 0; v < kTileVectors; ++v) {
          const V scale = kScaled ? load(scales + column + v * kN) : splat(1.0f);
          FUZZYEXT_UNROLL for (int r = 0; r < kRows; ++r) {
            store(out + r * kWidth + column + v * kN,
                  __builtin_convertvector(sum[r][v], V) * scale);
          }
        }
      }
    };
    with_op<Format>([&](auto op) FUZZYEXT_INLINE_LAMBDA {
      if (rows > 4) return add(std::integral_constant<int, kTileRows>{}, op);
      if (rows > 2) return add(std::integral_constant<int, 4>{}, op);
      add(std::integral_constant<int, 2>{}, op);
    });
  }

  // The six points of the group whose outputs start at step t, `step` words apart.
  FUZZYEXT_INLINE void transform_rows(int64_t t, int64_t dilation, Word* to, int step) const {
    using Numbers = Vec<typename Format::Number>;
    const Word* rows[kPoints];
    FUZZYEXT_UNROLL for (int i = 0; i < kPoints; ++i) {
      rows[i] = rows_ + min(max<int64_t>(t + (i - 1) * dilation, -1), n_) * kRow;
    }
    FUZZYEXT_UNROLL for (int c = 0; c < kRow; c += kN) {
      Numbers x[kPoints];
      FUZZYEXT_UNROLL for (int i = 0; i < kPoints; ++i) x[i] = (Numbers)load(rows[i] + c);
      const Numbers even = x[4] - x[2], odd = x[3] - x[1];
      const Numbers far_even = x[4] - 4 * x[2], far_odd = x[3] - 4 * x[1];
      const Numbers points[kPoints] = {4 * (x[0] - x[2]) + even, far_even + far_odd,
                                       far_even - far_odd,       even + 2 * odd,
                                       even - 2 * odd,           x[5] - x[3] - 4 * odd};
      FUZZYEXT_UNROLL for (int i = 0; i < kPoints; ++i)
          store(to + i * step + c, (Vec<Word>)points[i]);
    }
  }

  template <class Finish>
  FUZZYEXT_INLINE void run_groups(const Weights& weights, int64_t dilation, int64_t groups,
                                  const Finish& finish) const {
    const int64_t n = n_;
    const float scale = scale_;
    const auto start = [dilation](int64_t group) {  // a dilation is a power of two
      return group + (kOutputs - 1) * (group & -dilation);
    };
    alignas(64) Word points[kPoints][kTileRows * kRow];
    alignas(64) float sums[kPoints][kTileRows * kWidth];
    for (int64_t first = 0; first < groups; first += kTileRows) {
      const int count = static_cast<int>(min<int64_t>(kTileRows, groups - first));
      for (int g = 0; g < round_up(count, 2); ++g) {
        transform_rows(start(first + g), dilation, points[0] + g * kRow, kTileRows * kRow);
      }
      for (int i = 0; i < kPoints; ++i) {
        const Product product{points[i], weights.points[i]};
        add_products(&product, 1, count, weights.point_scales[i], sums[i]);
      }
      for (int g = 0; g < count; ++g) {
        const int64_t t = start(first + g);
        FUZZYEXT_UNROLL for (int c = 0; c < kWidth; c += kN) {
          V m[kPoints];
          FUZZYEXT_UNROLL for (int i = 0; i < kPoints; ++i) m[i] = load(sums[i] + g * kWidth + c);
          const V even = m[1] + m[2], odd = m[1] - m[2], far_even = m[3] + m[4],
                  far_odd = m[3] - m[4];
          const V y[kOutputs] = {m[0] + even + far_even, odd + 2 * far_odd, even + 4 * far_even,
                                 odd + 8 * far_odd + m[5]};
          FUZZYEXT_UNROLL for (int i = 0; i < kOutputs; ++i) {
            if (t + i * dilation < n) finish((t + i * dilation) * kWidth + c, c, y[i] * scale);
          }
        }
      }
    }
  }

  Word* rows_;
  int64_t n_ = 0;
  float scale_ = 1;
};

}  // namespace
}  // namespace fuzzyext
