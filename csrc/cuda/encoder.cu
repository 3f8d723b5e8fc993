// The forward pass of the dilated residual blocks of encoder.h.
//
// One launch for each layer covers all series: GELU, convolution, bias, residual, length mask and
// the maximum over time. The grid is sized for T steps, and blocks past a series' length exit, so
// the lengths never leave the device.
#include "encoder_convolve.h"

namespace fuzzyext {
namespace {

using namespace encoder;

// y = conv(gelu(x)) + bias + skip. The members from `skip` on may be null.
struct Layer {
  int64_t dilation;
  const float* bias;
  Rows<const float> x;
  Rows<float> y;
  bool clears_padding;
  Rows<const float> skip;  // may be the memory of y
  Rows<float> copy_of_x;
  float* tile_peaks;  // [tiles, 64]
};

template <int Parts, int Steps>
__global__ void __launch_bounds__(kThreads)
    layer_kernel(EncoderShape shape, Layer layer,
                 const PackedWeights<Parts>* __restrict__ weights) {
  const Tile<Steps> tile(shape);
  if (layer.clears_padding) tile.clear_padding(layer.y, shape.steps);
  if (tile.empty()) return;

  Quad bias;
#pragma unroll
  for (int c = 0; c < 4; ++c) bias.at[c] = layer.bias[own_channel() + c];
  auto& convolution = *cuda::dynamic_shared<Convolution<Parts, Steps>>();
  convolution.template run<true>(tile, layer.x, *weights, layer.dilation, [&](int64_t t, Quad& y) {
    Quad skip{};
    if (layer.skip.data) skip = layer.skip(tile.series, t);
#pragma unroll
    for (int c = 0; c < 4; ++c) y.at[c] += bias.at[c] + skip.at[c];
    layer.y(tile.series, t) = y;
    if (layer.copy_of_x.data) layer.copy_of_x(tile.series, t) = layer.x(tile.series, t);
  });

  if (!layer.tile_peaks) return;
  __syncthreads();
  if (threadIdx.x >= kWidth) return;
  const int rows = min(tile.length - tile.first, int64_t{Steps});
  float peak = -INFINITY;
  for (int row = 0; row < rows; ++row) peak = peak_of(peak, convolution.result[row][threadIdx.x]);
  layer.tile_peaks[int64_t{blockIdx.x} * kWidth + threadIdx.x] = peak;
}

// A thread owns one channel of series blockIdx.x after residual block blockIdx.y.
template <int Steps>
__global__ void peaks_kernel(EncoderShape shape, const float* tile_peaks, float* peaks) {
  const int64_t series = blockIdx.x, block = blockIdx.y, tiles = ceil_div(shape.steps, Steps);
  const float* from = tile_peaks + (block * shape.series + series) * tiles * kWidth + threadIdx.x;
  const int64_t filled = ceil_div(shape.length(series), Steps);
  float peak = -INFINITY;
#pragma unroll 8
  for (int64_t i = 0; i < filled; ++i) peak = peak_of(peak, from[i * kWidth]);
  peaks[(series * shape.blocks + block) * kWidth + threadIdx.x] = peak;
}

template <int Parts, int Steps>
void forward(const EncoderForward& a, Context& context) {
  const int64_t plane = a.steps * kWidth, tiles = count_tiles(a, Steps);
  const int layers = 2 * a.blocks;
  const PackedWeights<Parts>* weights = pack_weights<Parts, false>(a, context);
  float* tile_peaks = context.scratch<float>(a.blocks * tiles * kWidth);
  float* middle = a.saved ? nullptr : context.scratch<float>(a.series * plane);

  // Where a layer's input goes. With nothing to save, the blocks update the output in place.
  const auto place = [&](int layer) -> Rows<float> {
    if (a.saved && layer < layers) return {a.saved + layer * plane, layers * plane};
    return {layer % 2 ? middle : a.output, plane};
  };
  const Rows<const float> input{cuda::aligned(context, a.input, a.series * plane), plane};
  const auto input_of = [&](int layer) { return layer ? place(layer).read_only() : input; };

  for (int l = 0; l < layers; ++l) {
    Layer layer{a.dilation(l), a.bias + l * kWidth, input_of(l), place(l + 1), l + 1 == layers};
    if (l == 0 && a.saved) layer.copy_of_x = place(0);
    if (l % 2 == 1) {
      layer.skip = input_of(l - 1);
      layer.tile_peaks = tile_peaks + l / 2 * tiles * kWidth;
    }
    cuda::launch(context, layer_kernel<Parts, Steps>, tiles, kThreads,
                 sizeof(Convolution<Parts, Steps>), a, layer, weights + l);
  }
  cuda::launch(context, peaks_kernel<Steps>, dim3(cuda::blocks_for(a.series, 1), a.blocks), kWidth,
               0, a, tile_peaks, a.peaks);
}

template <int Steps>
void encode(const EncoderForward& a, Context& context) {
  a.fast ? forward<1, Steps>(a, context) : forward<2, Steps>(a, context);
}

// A thread owns four channels of one step.
__global__ void __launch_bounds__(kThreads) input_kernel(EncoderPeaks a, Rows<float> h) {
  const int64_t row = cuda::thread_index() / (kWidth / 4), s = row / a.steps, t = row % a.steps;
  if (s >= a.series || t >= a.length(s)) return;
  Quad sum{};
  for (int64_t c = 0; c <= a.n_channels; ++c) {
    const float x = c < a.n_channels ? __ldg(a.x + (s * a.n_channels + c) * a.steps + t) : 1;
#pragma unroll
    for (int i = 0; i < 4; ++i)
      sum.at[i] += x * __ldg(a.input_layer + c * kWidth + own_channel() + i);
  }
  h(s, t) = sum;
}

void peaks_alone(const EncoderPeaks& a, Context& context) {
  float* h = context.scratch<float>(a.series * a.steps * kWidth);
  cuda::launch(context, input_kernel, cuda::blocks_for(a.series * a.steps, kPass), kThreads, 0, a,
               Rows<float>{h, a.steps * kWidth});
  encode<kLongTile>(EncoderForward{a, h, a.bias, h, a.peaks, nullptr}, context);
}

}  // namespace

FUZZYEXT_KERNEL(EncoderForward, encode<kShortTile>)
FUZZYEXT_KERNEL(EncoderPeaks, peaks_alone)

}  // namespace fuzzyext
