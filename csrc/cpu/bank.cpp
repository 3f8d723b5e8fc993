// The kernel bank of bank.h. A task takes one series through a run of kernels, a few vectors of
// steps at a time, so that no response is ever stored.
#include "../bank.h"

#include "simd.h"

namespace fuzzyext {
namespace {

using V = Vec<float>;
constexpr int kN = kLanes<float>, kVectors = 4, kSpan = kVectors * kN;

// `rows` holds the series' channels `stride` apart, each between margins of kSpan zeros.
void apply_kernel(const KernelShares& a, int64_t g, const float* rows, int64_t stride, int64_t n,
                  float* shares) {
  const int64_t dilation = a.dilation(g);
  V sums[kBankThresholds] = {};
  for (int64_t t = 0; t < n; t += kSpan) {
    V response[kVectors] = {};
    for (int64_t p = 0; p < a.inputs; ++p) {
      const float* row = rows + a.channel(g, p) * stride;
      const float* taps = a.taps + (g * a.inputs + p) * kBankTaps;
      FUZZYEXT_UNROLL for (int j = 0; j < kBankTaps; ++j) {
        const float* from = row + min<int64_t>(max<int64_t>(t + (j - 4) * dilation, -kSpan), n);
        FUZZYEXT_UNROLL for (int v = 0; v < kVectors; ++v) {
          response[v] += taps[j] * load(from + v * kN);
        }
      }
    }
    const auto left = static_cast<int32_t>(min<int64_t>(n - t, kSpan));
    FUZZYEXT_UNROLL for (int v = 0; v < kVectors; ++v) {
      const V top = lane_index<float>() + v * kN < left ? splat(1.0f) : V{};
      FUZZYEXT_UNROLL for (int q = 0; q < kBankThresholds; ++q) {
        sums[q] += min(top, max(V{}, response[v] - a.thresholds[g * kBankThresholds + q]));
      }
    }
  }
  FUZZYEXT_UNROLL for (int q = 0; q < kBankThresholds; ++q) {
    shares[q] = reduce_sum(sums[q]) / max<int64_t>(n, 1);
  }
}

void shares(const KernelShares& a, Context& context) {
  const int64_t runs = min(ceil_div(context.threads(), a.series), a.kernels);
  const int64_t stride = a.steps + 2 * kSpan, size = a.n_channels * stride;
  float* scratch = context.scratch<float>(context.threads() * size);
  context.parallel_for(a.series * runs, [&](int64_t task, int worker) {
    const int64_t s = task / runs, run = task % runs, n = a.length(s);
    float* rows = scratch + worker * size + kSpan;
    for (int64_t c = 0; c < a.n_channels; ++c) {
      std::memset(rows + c * stride - kSpan, 0, kSpan * sizeof(float));
      std::memcpy(rows + c * stride, a.x + (s * a.n_channels + c) * a.steps, n * sizeof(float));
      std::memset(rows + c * stride + n, 0, kSpan * sizeof(float));
    }
    for (int64_t g = a.kernels * run / runs; g < a.kernels * (run + 1) / runs; ++g) {
      apply_kernel(a, g, rows, stride, n, a.shares + (s * a.kernels + g) * kBankThresholds);
    }
  });
}

}  // namespace

FUZZYEXT_KERNEL(KernelShares, shares)

}  // namespace fuzzyext
