// A bank of G fixed dilated kernels over S series of C channels and up to T steps.
//
// Kernel g reads P channels: r[t] = sum over p, j of taps[g, p, j] x[channels[g, p], t + (j - 4) d]
// with d = dilations[g]. Steps outside [0, length) count as zero and are never read.
// shares[s, g, q] is the mean over t < length of clamp(r[t] - thresholds[g, q], 0, 1), or 0 at
// length 0. The ramp makes the share of steps above a threshold continuous in x.
#pragma once

#include "kernel.h"

namespace fuzzyext {

constexpr int kBankTaps = 9;
constexpr int kBankThresholds = 3;

struct KernelShares {
  int64_t series, n_channels, steps, kernels, inputs;  // S, C, T, G, P
  const float* x;                                      // [S, C, T]
  const int64_t* lengths;                              // [S]
  const float* taps;                                   // [G, P, 9]
  const int64_t* channels;                             // [G, P]
  const int64_t* dilations;                            // [G]
  const float* thresholds;                             // [G, 3]
  float* shares;                                       // [S, G, 3]

  // Indices live on the device, where they cannot be refused, so they are clamped into range.
  FUZZYEXT_SHARED int64_t length(int64_t s) const { return within(lengths[s], 0, steps); }
  FUZZYEXT_SHARED int64_t dilation(int64_t g) const { return within(dilations[g], 1, steps); }
  FUZZYEXT_SHARED int64_t channel(int64_t g, int64_t p) const {
    return within(channels[g * inputs + p], 0, n_channels - 1);
  }
  static FUZZYEXT_SHARED int64_t within(int64_t i, int64_t low, int64_t high) {
    return i < low ? low : i > high ? high : i;
  }
};

}  // namespace fuzzyext
