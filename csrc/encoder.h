// Residual blocks of dilated convolutions over S series of up to T steps and 64 channels.
//
// Block l maps h to h + conv(gelu(conv(gelu(h)))), with layers 2l and 2l + 1 and dilation
// d = 2^(first_block + l). A layer is y[t] = bias + sum over tap of x[t + (tap - 1) d] weight[tap].
// Steps outside [0, length) count as zero and are never read. Lengths are clamped to [0, T].
#pragma once

#include "kernel.h"

namespace fuzzyext {

constexpr int kWidth = 64;  // channels
constexpr int kTaps = 3;
constexpr int kLayerWeights = kTaps * kWidth * kWidth;

struct EncoderShape {
  int64_t series, steps;  // S, T
  int blocks, first_block;
  const int64_t* lengths;  // [S], or null for T
  const float* weight;     // [2 blocks, 3, 64 in, 64 out]
  bool fast;               // products may round their operands to 16 bits

  FUZZYEXT_SHARED int64_t length(int64_t s) const {
    return !lengths || lengths[s] > steps ? steps : lengths[s] < 0 ? 0 : lengths[s];
  }
  FUZZYEXT_SHARED int64_t dilation(int layer) const {
    return int64_t{1} << (first_block + layer / 2);
  }
};

struct EncoderForward : EncoderShape {
  const float* input;  // [S, T, 64]
  const float* bias;   // [2 blocks, 64]
  float* output;       // [S, T, 64], zero past each length
  float* peaks;        // [S, blocks, 64]: each block's maximum over time, -inf at length 0
  float* saved;        // [S, 2 blocks, T, 64] or null: each layer's input before its GELU, unset
                       // past each length
};

// The peaks alone, for h[t] = input_layer[C] + sum over c of x[c, t] input_layer[c].
struct EncoderPeaks : EncoderShape {
  int64_t n_channels;        // C
  const float* x;            // [S, C, T]
  const float* input_layer;  // [C + 1, 64]
  const float* bias;
  float* peaks;
};

// The greater of the two, or NaN if either is.
template <class V>
FUZZYEXT_SHARED V peak_of(V peak, V x) {
  return x != x ? x : x > peak ? x : peak;
}

struct EncoderBackward : EncoderShape {
  const float* saved;
  const float* grad_output;  // [S, T, 64]
  float* grad_input;         // [S, T, 64], zero past each length
  float* grad_weight;        // like weight
  float* grad_bias;          // like bias
};

}  // namespace fuzzyext
