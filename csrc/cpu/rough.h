// Rough squared distances between rounded rows, as neighbors.h describes them.
#pragma once

#include "../neighbors.h"
#include "formats.h"
#include "transpose.h"

namespace fuzzyext {
namespace {

constexpr int kPanel = kTileVectors * kLanes<float>;  // the points in one register tile

template <class Format>
class RoughDistances {
 public:
  using Word = typename Format::Word;

  // A few rounded rows, `stride()` words apart.
  struct Rows {
    Word* words;
    RoundedRow* rounded;
    Word* offsets;  // what the product of each with a point starts from
  };

  RoughDistances(const float* points, int64_t count, int64_t features, Context& context)
      : points_(points),
        features_(features),
        depth_(ceil_div(features, Format::kPack)),
        stride_(round_up(depth_, kN)),
        center_(context.scratch<float>(round_up(features, kN))),
        panels_(context.scratch<Word>(round_up(count, kPanel) * stride_)),
        scales_(context.scratch<float>(round_up(count, kPanel))),
        squares_(context.scratch<float>(round_up(count, kPanel))) {
    for_vectors<float>(features, [&](int64_t d, auto read) {
      store(center_ + d, center_of<V>(points + d, count, features, read));
    });
  }

  int64_t stride() const { return stride_; }

  // Rows of zeros fill the last tile.
  void round_queries(const float* from, int64_t count, Rows to) const {
    round_rows(from, count, to);
    for (int64_t i = count; i < round_up(count, kTileRows); ++i) {
      to.rounded[i] = round_row(center_, to.words + i * stride_, to.offsets[i]);
    }
  }

  // Rounds the points from `first`, a multiple of kPanel, to `end`. `spare` holds kPanel rows.
  WorstRounding add_points(int64_t first, int64_t end, Rows spare) const {
    WorstRounding worst{};
    for (; first < end; first += kPanel) {
      const int64_t count = min<int64_t>(kPanel, end - first);
      round_rows(points_ + first * features_, count, spare);
      for (int64_t i = 0; i < kPanel; ++i) {
        const RoundedRow row = spare.rounded[min(i, count - 1)];
        scales_[first + i] = row.scale;
        squares_[first + i] = i < count ? row.square : INFINITY;
        worst = {max(worst.error, row.error), max(worst.relative_error, row.relative_error())};
      }
      if constexpr (kUnsignedPoints) {
        for (int64_t i = 0; i < count * stride_; ++i) spare.words[i] ^= 0x80808080;
      }
      for (int64_t i = 0; i < kPanel; i += kN) {
        const int64_t row = min(i, count - 1);
        transpose_in(spare.words + row * stride_, count - row, stride_,
                     panels_ + first * stride_ + i, kPanel);
      }
    }
    return worst;
  }

  // out[i * out_row + j] = the rough distance from row i to point first + j, for j < `columns`
  // rounded up to whole panels. `out` must have room for whole tiles.
  __attribute__((noinline)) void measure(Rows rows, int64_t count, int64_t first, int64_t columns,
                                         float* out, int64_t out_row) const {
    for (int64_t j = first; j < first + columns; j += kPanel) {
      for (int64_t i = 0; i < count; i += kTileRows) {
        Vec<Word> sum[kTileRows][kTileVectors];
        FUZZYEXT_UNROLL for (int r = 0; r < kTileRows; ++r) {
          FUZZYEXT_UNROLL for (int v = 0; v < kTileVectors; ++v) {
            sum[r][v] = splat(rows.offsets[i + r]);
          }
        }
        multiply_tile(sum, rows.words + i * stride_, stride_, 1, panels_ + j * stride_, kPanel,
                      depth_, Format{});
        const float *scales = scales_ + j, *squares = squares_ + j;
        FUZZYEXT_UNROLL for (int r = 0; r < kTileRows; ++r) {
          const float scale = -2 * rows.rounded[i + r].scale, square = rows.rounded[i + r].square;
          FUZZYEXT_UNROLL for (int v = 0; v < kTileVectors; ++v) {
            const V product = __builtin_convertvector(sum[r][v], V) * load(scales + v * kN);
            store(out + (i + r) * out_row + j - first + v * kN,
                  product * scale + (load(squares + v * kN) + square));
          }
        }
      }
    }
  }

 private:
  using V = Vec<float>;
  using Number = typename Format::Number;
  static constexpr int kN = kLanes<float>;
  static constexpr bool kUnsignedPoints = Format::kPack == 4;  // they are stored 128 higher

  void round_rows(const float* from, int64_t count, Rows to) const {
    for (int64_t i = 0; i < count; ++i) {
      to.rounded[i] = round_row(from + i * features_, to.words + i * stride_, to.offsets[i]);
    }
  }

  RoundedRow round_row(const float* row, Word* words, Word& offset) const {
    const int64_t features = features_;
    const float* center = center_;
    const auto for_centered = [=](auto use) FUZZYEXT_INLINE_LAMBDA {
      for_vectors<float>(features, [&](int64_t d, auto read) FUZZYEXT_INLINE_LAMBDA {
        use(d, read(row + d) - load(center + d));
      });
    };
    V peaks{}, lengths{};
    for_centered([&](int64_t, V x) { peaks = max(peaks, abs(x)), lengths += x * x; });
    const float length = std::sqrt(reduce_sum(lengths));
    std::memset(words, 0, stride_ * sizeof(Word));
    offset = 0;
    if (!(length < RoundedRow::kMost)) return RoundedRow::unknown();
    if (length < RoundedRow::kLeast) return RoundedRow::zero();

    // The product of two rows no longer than 2^15 fits in 32 bits.
    const float scale = kUnsignedPoints ? reduce_max(peaks) / 127 : length / 32000;
    const float inverse = 1 / scale;
    V sums{}, squares{}, errors{};
    for_centered([&](int64_t d, V x) {
      const V scaled = x * inverse, whole = round(scaled), error = scaled - whole;
      store_numbers(reinterpret_cast<Number*>(words) + d, whole);
      sums += whole, squares += whole * whole, errors += error * error;
    });
    if (kUnsignedPoints) offset = -128 * static_cast<Word>(reduce_sum(sums));
    const int64_t roundings = 16 + features / (Format::kPack == 1 ? 1 : kN);
    return RoundedRow::of(scale, reduce_sum(squares), reduce_sum(errors), roundings * 0x1p-23f);
  }

  const float* points_;
  int64_t features_, depth_, stride_;
  float* center_;
  Word* panels_;  // [M / kPanel, stride, kPanel]
  float *scales_, *squares_;
};

// Calls run(format) with the fastest format whose sums cannot overflow.
template <class Run>
void with_rough_format([[maybe_unused]] int64_t features, const Run& run) {
#ifdef __AVX512F__
  if (has_vnni() && features <= 1 << 15) return run(Int8{});
#endif
  run(Narrow{});
}

}  // namespace
}  // namespace fuzzyext
