// The kernel bank of bank.h. A warp takes one series through one kernel, 128 steps at a time, so
// that no response is ever stored. The warps of a block read the same series, from the L1 cache.
#include "../bank.h"
#include "device.h"

namespace fuzzyext {
namespace {

using cuda::kWarp;

constexpr int kWarps = 8;
constexpr int kEach = 4;  // steps for a lane, kWarp apart

// Adds input p of kernel g to the responses at `first`, first + kWarp, and so on.
__device__ __forceinline__ void add_input(const KernelShares& a, int64_t s, int64_t g, int64_t p,
                                          int64_t first, float (&response)[kEach]) {
  const float* row = a.x + (s * a.n_channels + a.channel(g, p)) * a.steps;
  const float* taps = a.taps + (g * a.inputs + p) * kBankTaps;
  const uint64_t length = a.length(s);
  const int64_t dilation = a.dilation(g);
#pragma unroll
  for (int j = 0; j < kBankTaps; ++j) {
    const float tap = __ldg(taps + j);
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      const uint64_t t = first + (j - kBankTaps / 2) * dilation + i * kWarp;  // wraps below 0
      response[i] += tap * (t < length ? __ldg(row + t) : 0.0f);
    }
  }
}

__global__ void __launch_bounds__(kWarps* kWarp) shares_kernel(KernelShares a) {
  const unsigned blocks_per_series = ceil_div(a.kernels, kWarps);
  const int64_t s = blockIdx.x / blocks_per_series;
  const int64_t g = int64_t{blockIdx.x % blocks_per_series} * kWarps + cuda::warp_index();
  if (g >= a.kernels) return;
  const int64_t length = a.length(s);

  float sums[kBankThresholds] = {};
  for (int64_t first = cuda::lane_index(); first < length; first += kEach * kWarp) {
    float response[kEach] = {};
    for (int64_t p = 0; p < a.inputs; ++p) add_input(a, s, g, p, first, response);
#pragma unroll
    for (int q = 0; q < kBankThresholds; ++q) {
      const float threshold = __ldg(a.thresholds + g * kBankThresholds + q);
      float above = 0;
#pragma unroll
      for (int i = 0; i < kEach; ++i) {
        const float excess = response[i] - threshold;  // saturation alone would turn NaN into 0
        if (first + i * kWarp < length) above += excess == excess ? __saturatef(excess) : excess;
      }
      sums[q] += above;
    }
  }

  float* shares = a.shares + (s * a.kernels + g) * kBankThresholds;
#pragma unroll
  for (int q = 0; q < kBankThresholds; ++q) {
    const float sum = cuda::warp_sum(sums[q]);
    if (cuda::lane_index() == 0) shares[q] = sum / max(length, int64_t{1});
  }
}

void shares(const KernelShares& a, Context& context) {
  const unsigned blocks = cuda::blocks_for(a.series * ceil_div(a.kernels, kWarps), 1);
  cuda::launch(context, shares_kernel, blocks, kWarps * kWarp, 0, a);
}

}  // namespace

FUZZYEXT_KERNEL(KernelShares, shares)

}  // namespace fuzzyext
