// The kernel bank of bank.h. A task takes a bundle of series through a run of kernels, a few
// vectors at a time, so that no response is ever stored. Neighbouring kernels that read the same
// steps share their loads.
//
// Short series lie side by side, one in each lane. A long one is a bundle by itself, with its steps
// in the lanes. Only its own length decides which, so that no result depends on the other series.
#include "../bank.h"

#include <algorithm>
#include <numeric>

#include "transpose.h"

namespace fuzzyext {
namespace {

using V = Vec<float>;
constexpr int kN = kLanes<float>, kVectors = 4, kSpan = kVectors * kN;
constexpr int kTogether = kTileVectors;  // the most kernels that share loads
constexpr int kBuffered = 64;            // kernels between writes of the output
constexpr int64_t kShortValues = 1 << 12, kShortSteps = 384;

// clamp(x, -0.5, 0.5)
FUZZYEXT_INLINE V ramp(V x) {
#ifdef __AVX512F__
  return _mm512_range_ps(x, splat(0.5f), 2);
#else
  return min(splat(0.5f), max(splat(-0.5f), x));
#endif
}

// A copy of some series, whose channels each lie between margins of kSpan zeros.
struct Bundle {
  const float* rows;
  int64_t stride, size;  // between channels, and of one
  int64_t unit;          // from a step to the next: kN for short series and 1 for a long one
  int64_t whole;         // below this offset, every lane holds a real step
  Vec<int32_t> ends;     // the offset at which each lane runs out
  V lengths, poison;     // the latter is NaN for a series that is not finite, and else 0
};

// Copies `count` series, in order of length, to `rows`.
Bundle gather(const KernelShares& a, const int64_t* series, int count, bool side_by_side,
              float* rows) {
  const int64_t longest = a.length(series[count - 1]), unit = side_by_side ? kN : 1;
  const int64_t size = longest * unit, stride = round_up(size, kN) + kSpan;
  Bundle b{rows + kSpan, stride, size, unit, a.length(series[0]) * unit};
  for (int lane = 0; lane < kN; ++lane) {
    const int64_t n = a.length(series[min(lane, count - 1)]);
    b.ends[lane] = static_cast<int32_t>(side_by_side ? n * kN : n - lane);
    b.lengths[lane] = static_cast<float>(n);
  }
  std::memset(rows, 0, (kSpan + a.n_channels * stride) * sizeof(float));
  for (int64_t c = 0; c < a.n_channels; ++c) {
    float* row = rows + kSpan + c * stride;
    for (int lane = 0; lane < count; ++lane) {
      const float* from = a.x + (series[lane] * a.n_channels + c) * a.steps;
      const int64_t n = a.length(series[lane]);
      for (int64_t t = 0; t < n; ++t) row[t * unit + lane] = from[t];
    }
    for (int64_t i = 0; i < size; i += kN) b.poison += 0.0f * load(row + i);
  }
  return b;
}

// How many kernels from g on, up to `end`, have its dilation and its channels.
int count_alike(const KernelShares& a, int64_t g, int64_t end) {
  const int64_t* channels = a.channels + g * a.inputs;
  int count = 1;
  for (; count < kTogether && g + count < end && a.dilation(g + count) == a.dilation(g); ++count) {
    for (int64_t p = 0; p < a.inputs; ++p) {
      if (channels[count * a.inputs + p] != channels[p]) return count;
    }
  }
  return count;
}

// totals[i * 3 + q] = each lane's sum of ramps, for kernel g + i and threshold q.
template <int Kernels>
__attribute__((noinline)) void apply(const KernelShares& a, int64_t g, const Bundle& b, V* totals) {
  const int64_t jump = a.dilation(g) * b.unit, size = b.size, inputs = a.inputs;
  float offsets[Kernels][kBankThresholds];
  V sums[Kernels][kBankThresholds] = {};
  FUZZYEXT_UNROLL for (int i = 0; i < Kernels; ++i) {
    const float* thresholds = a.thresholds + (g + i) * kBankThresholds;
    FUZZYEXT_UNROLL for (int q = 0; q < kBankThresholds; ++q) offsets[i][q] = thresholds[q] + 0.5f;
  }
  for (int64_t at = 0; at < size; at += kSpan) {
    V response[Kernels][kVectors] = {};
    for (int64_t p = 0; p < inputs; ++p) {
      const float* row = b.rows + a.channel(g, p) * b.stride;
      const float* taps = a.taps + (g * inputs + p) * kBankTaps;
      int64_t from = at - kBankTaps / 2 * jump;
      FUZZYEXT_UNROLL for (int j = 0; j < kBankTaps; ++j, from += jump) {
        if (static_cast<uint64_t>(from + kSpan) >= static_cast<uint64_t>(size + kSpan)) continue;
        multiply_tile(response, taps + j, inputs * kBankTaps, 0, row + from, 0, 1);
      }
    }
    const auto add = [&](auto masked) FUZZYEXT_INLINE_LAMBDA {
      FUZZYEXT_UNROLL for (int i = 0; i < Kernels; ++i) {
        FUZZYEXT_UNROLL for (int q = 0; q < kBankThresholds; ++q) {
          V ramps[kVectors];
          FUZZYEXT_UNROLL for (int v = 0; v < kVectors; ++v) {
            ramps[v] = masked(v, ramp(response[i][v] - offsets[i][q]));
          }
          sums[i][q] += (ramps[0] + ramps[1]) + (ramps[2] + ramps[3]);
        }
      }
    };
    if (at + kSpan <= b.whole) {
      add([](int, V x) { return x; });
    } else {
      add([&](int v, V x) { return static_cast<int32_t>(at + v * kN) < b.ends ? x : V{}; });
    }
  }
  FUZZYEXT_UNROLL for (int i = 0; i < Kernels * kBankThresholds; ++i) {
    totals[i] = sums[i / kBankThresholds][i % kBankThresholds];
  }
}

// Fills the shares of the bundle's series for the kernels from `first` to `end`, at most kBuffered.
void apply_run(const KernelShares& a, const Bundle& b, const int64_t* series, int count,
               int64_t first, int64_t end, const float* poison) {
  V totals[kBuffered * kBankThresholds];
  for (int64_t g = first, alike; g < end; g += alike) {
    alike = count_alike(a, g, end);
    for_tiles<kTogether>(alike, [&](int64_t, auto size) {
      apply<size>(a, g, b, totals + (g - first) * kBankThresholds);
    });
  }
  const int64_t values = (end - first) * kBankThresholds;
  const auto out = [&](int lane) {
    return a.shares + (series[lane] * a.kernels + first) * kBankThresholds;
  };
  const V divisor = max(b.lengths, splat(1.0f)), half = 0.5f * b.lengths;
  for (int64_t i = 0; i < values; i += kN) {
    const int lanes = lanes_left<float>(values - i);
    const V unusable = load(poison + first * kBankThresholds + i, lanes);
    V square[kN];
    FUZZYEXT_UNROLL for (int r = 0; r < kN; ++r) square[r] =
        r < lanes ? totals[i + r] + b.poison : V{};
    transpose_square(square);
    if (b.unit == 1) {
      FUZZYEXT_UNROLL for (int r = 1; r < kN; ++r) square[0] += square[r];
    }
    FUZZYEXT_UNROLL for (int r = 0; r < kN; ++r) {
      if (r < count) store(out(r) + i, (square[r] + half[r]) / divisor[r] + unusable, lanes);
    }
  }
}

// [G, 3]: NaN where a tap is not finite or the threshold is NaN, and else 0.
const float* find_poison(const KernelShares& a, Context& context) {
  float* poison = context.scratch<float>(a.kernels * kBankThresholds);
  for (int64_t g = 0, taps = a.inputs * kBankTaps; g < a.kernels; ++g) {
    bool finite = true;
    for (int64_t i = 0; i < taps; ++i) finite &= std::isfinite(a.taps[g * taps + i]);
    for (int64_t i = g * kBankThresholds; i < (g + 1) * kBankThresholds; ++i) {
      poison[i] = finite && !std::isnan(a.thresholds[i]) ? 0 : NAN;
    }
  }
  return poison;
}

void shares(const KernelShares& a, Context& context) {
  int64_t* order = context.scratch<int64_t>(a.series);
  std::iota(order, order + a.series, 0);
  std::stable_sort(order, order + a.series,
                   [&](int64_t i, int64_t j) { return a.length(i) < a.length(j); });
  const int64_t longest_short = min(kShortSteps, max<int64_t>(kShortValues / a.n_channels, kSpan));
  const int64_t shorts = std::count_if(order, order + a.series,
                                       [&](int64_t s) { return a.length(s) <= longest_short; });
  const int64_t short_bundles = ceil_div(shorts, kN), bundles = short_bundles + a.series - shorts;
  const int64_t buffers = ceil_div(a.kernels, kBuffered);
  const int64_t runs = min(ceil_div(4 * context.threads() - 3, bundles), buffers);

  const int64_t values = max(shorts ? a.length(order[shorts - 1]) * kN : 0, round_up(a.steps, kN));
  const int64_t size = kSpan + a.n_channels * (values + kSpan);
  float* scratch = context.scratch<float>(min<int64_t>(context.threads(), bundles * runs) * size);
  const float* poison = find_poison(a, context);
  context.parallel_for(bundles * runs, [&](int64_t task, int worker) {
    const FlushSubnormals flush;
    const int64_t bundle = bundles - 1 - task / runs, run = task % runs;  // the longest first
    const bool side_by_side = bundle < short_bundles;
    const int64_t* series = order + (side_by_side ? bundle * kN : shorts + bundle - short_bundles);
    const int count = side_by_side ? lanes_left<float>(shorts - bundle * kN) : 1;
    const Bundle b = gather(a, series, count, side_by_side, scratch + worker * size);
    for (int64_t i = buffers * run / runs; i < buffers * (run + 1) / runs; ++i) {
      apply_run(a, b, series, count, i * kBuffered, min((i + 1) * kBuffered, a.kernels), poison);
    }
  });
}

}  // namespace

FUZZYEXT_KERNEL(KernelShares, shares)

}  // namespace fuzzyext
