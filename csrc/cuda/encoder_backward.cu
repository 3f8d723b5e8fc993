// The backward pass of the dilated residual blocks of encoder.h.
//
// One launch for each layer carries the gradient down and keeps it. The weights' gradients do not
// lie on that chain, so one launch then computes them all: a block owns one tap of one layer over
// a fixed share of the steps, and a last launch adds the shares in order.
#include <algorithm>

#include "encoder_convolve.h"

namespace fuzzyext {
namespace {

using namespace encoder;

constexpr int kSumSteps = 64;                       // that a weight gradient takes at a time
constexpr int kLayerSums = kLayerWeights + kWidth;  // the weights' gradient, then the bias'

struct Backward : EncoderBackward {
  float* inner_grads;  // [2 blocks - 1, S, T, 64]

  FUZZYEXT_SHARED int layers() const { return 2 * blocks; }
  FUZZYEXT_SHARED int64_t plane() const { return steps * kWidth; }

  __device__ Rows<const float> input(int layer) const {
    return {saved + layer * plane(), layers() * plane()};
  }
  __device__ Rows<float> grad_of_input(int layer) const {
    return {layer ? inner_grads + (layer - 1) * series * plane() : grad_input, plane()};
  }
  __device__ Rows<const float> grad_of_output(int layer) const {
    return {layer + 1 < layers() ? grad_of_input(layer + 1).data : grad_output, plane()};
  }
};

template <int Parts>
__global__ void __launch_bounds__(kThreads)
    input_gradient_kernel(Backward a, int layer, const PackedWeights<Parts>* __restrict__ weights) {
  const Tile<kShortTile> tile(a);
  if (layer == 0) tile.clear_padding(a.grad_of_input(0), a.steps);
  if (tile.empty()) return;

  const auto finish = [&](int64_t t, Quad& grad) {
    const Quad x = a.input(layer)(tile.series, t);
    Quad skip{};
    if (layer % 2 == 0) skip = a.grad_of_output(layer + 1)(tile.series, t);
#pragma unroll
    for (int c = 0; c < 4; ++c) grad.at[c] = grad.at[c] * gelu_slope(x.at[c]) + skip.at[c];
    a.grad_of_input(layer)(tile.series, t) = grad;
  };
  cuda::dynamic_shared<Convolution<Parts, kShortTile>>()->template run<false>(
      tile, a.grad_of_output(layer), *weights, a.dilation(layer), finish);
}

// total[in][out] += sum over t of activation[t][in] grad[t][out]. A warp owns 16 by 32 of them.
template <int Parts>
struct OuterProduct {
  Operand<Parts, kSumSteps> activation, grad;
  alignas(16) float bias_sums[kPass][kWidth];

  static __device__ __forceinline__ int in() { return cuda::warp_index() / 2 * kSide; }
  static __device__ __forceinline__ int out(int half) {
    return (cuda::warp_index() % 2 * 2 + half) * kSide;
  }

  __device__ __forceinline__ void add(Sums (&total)[2], const Held<kSumSteps>& held_activation,
                                      const Held<kSumSteps>& held_grad) {
    const float undo_activation = activation.fill(held_activation);
    const float undo_grad = grad.fill(held_grad);
    __syncthreads();
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      Sums sums;
      wmma::fill_fragment(sums, 0.0f);
#pragma unroll
      for (int row = 0; row < kSumSteps; row += kSide) {
        const Factor<Parts, wmma::matrix_a, wmma::col_major> a(activation.at(row, in()), kStride,
                                                               activation.kPartStride);
        const Factor<Parts, wmma::matrix_b, wmma::row_major> b(grad.at(row, out(half)), kStride,
                                                               grad.kPartStride);
        multiply_add(sums, a, b);
      }
#pragma unroll
      for (int i = 0; i < Sums::num_elements; ++i) {
        total[half].x[i] += sums.x[i] * undo_activation * undo_grad;
      }
    }
  }
};

// The grid is [shares, taps, layers], and `share_sums` is [shares, layers, kLayerSums].
template <int Parts>
__global__ void __launch_bounds__(kThreads) weight_gradient_kernel(Backward a, float* share_sums) {
  auto& product = *cuda::dynamic_shared<OuterProduct<Parts>>();
  const int tap = blockIdx.y, layer = blockIdx.z;
  const int64_t shift = (tap - 1) * a.dilation(layer);
  const unsigned tiles = ceil_div(a.steps, kSumSteps), all_series = a.series;
  Sums total[2];
  wmma::fill_fragment(total[0], 0.0f);
  wmma::fill_fragment(total[1], 0.0f);
  Quad bias_sum{};

  // Series run fastest, which deals the empty tiles at their ends out evenly.
  for (unsigned i = blockIdx.x; i < all_series * tiles; i += gridDim.x) {
    const int64_t series = i % all_series, first = int64_t{i / all_series} * kSumSteps;
    const int64_t length = a.length(series), end = min(first + kSumSteps, length);
    if (first >= length || first + shift >= length || end + shift <= 0) continue;
    Held<kSumSteps> activation, grad;
    grad.load<false>(a.grad_of_output(layer), series, length, [&](int row) { return first + row; });
    activation.load<true>(a.input(layer), series, length,
                          [&](int row) { return first + row + shift; });
    product.add(total, activation, grad);
#pragma unroll
    for (int row = 0; row < kSumSteps / kPass; ++row) {
#pragma unroll
      for (int c = 0; c < 4; ++c) bias_sum.at[c] += grad.rows[row].at[c];
    }
  }

  float* sums = share_sums + (int64_t{blockIdx.x} * a.layers() + layer) * kLayerSums;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    wmma::store_matrix_sync(sums + (tap * kWidth + product.in()) * kWidth + product.out(half),
                            total[half], kWidth, wmma::mem_row_major);
  }

  if (shift != 0) return;  // only the middle tap has seen every step
  *reinterpret_cast<Quad*>(&product.bias_sums[own_row()][own_channel()]) = bias_sum;
  __syncthreads();
  if (threadIdx.x >= kWidth) return;
  float sum = 0;
  for (int row = 0; row < kPass; ++row) sum += product.bias_sums[row][threadIdx.x];
  sums[kLayerWeights + threadIdx.x] = sum;
}

// A thread owns one weight or bias of layer blockIdx.y.
__global__ void add_shares_kernel(Backward a, const float* share_sums, int shares) {
  const int64_t i = cuda::thread_index(), layer = blockIdx.y;
  if (i >= kLayerSums) return;
  float sum = 0;
#pragma unroll 8
  for (int64_t share = 0; share < shares; ++share) {
    sum += share_sums[(share * a.layers() + layer) * kLayerSums + i];
  }
  if (i < kLayerWeights) {
    a.grad_weight[layer * kLayerWeights + i] = sum;
  } else {
    a.grad_bias[layer * kWidth + i - kLayerWeights] = sum;
  }
}

template <int Parts>
void backward(const EncoderBackward& given, Context& context) {
  const int layers = 2 * given.blocks;
  const int64_t size = given.series * given.steps * kWidth;
  Backward a{given, context.scratch<float>((layers - 1) * size)};
  a.grad_output = cuda::aligned(context, a.grad_output, size);
  a.saved = cuda::aligned(context, a.saved, layers * size);

  const PackedWeights<Parts>* weights = pack_weights<Parts, true>(a, context);
  for (int layer = layers - 1; layer >= 0; --layer) {
    cuda::launch(context, input_gradient_kernel<Parts>, count_tiles(a, kShortTile), kThreads,
                 sizeof(Convolution<Parts, kShortTile>), a, layer, weights + layer);
  }

  // About three blocks for each multiprocessor, and no more shares than there are tiles.
  const int shares = std::min(ceil_div(cuda::multiprocessors(), layers) + 1,
                              a.series * ceil_div(a.steps, kSumSteps));
  float* share_sums = context.scratch<float>(int64_t{shares} * layers * kLayerSums);
  cuda::launch(context, weight_gradient_kernel<Parts>, dim3(shares, kTaps, layers), kThreads,
               sizeof(OuterProduct<Parts>), a, share_sums);
  cuda::launch(context, add_shares_kernel, dim3(cuda::blocks_for(kLayerSums, kThreads), layers),
               kThreads, 0, a, share_sums, shares);
}

void reverse(const EncoderBackward& a, Context& context) {
  a.fast ? backward<1>(a, context) : backward<2>(a, context);
}

}  // namespace

FUZZYEXT_KERNEL(EncoderBackward, reverse)

}  // namespace fuzzyext
