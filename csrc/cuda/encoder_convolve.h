// One dilated convolution over a tile of steps of one series, which a block owns. Each of its eight
// warps owns 16 steps by 16 output channels; in a short tile, half of the sum for them.
#pragma once

#include "encoder_operands.h"

namespace fuzzyext::encoder {

// A batch in training is small, and needs short tiles to give each multiprocessor a block. In
// prediction, long ones share more of their rows between the taps.
constexpr int kShortTile = kSide, kLongTile = 2 * kSide;
constexpr int kPackThreads = 1024;

// One layer's weights, as tensor-core tiles that lie whole in memory with the summed channel
// running fastest. They are read straight from the cache.
template <int Parts>
struct alignas(32) PackedWeights {
  __half cells[Parts * kLayerWeights];
  float undo;

  static __device__ __forceinline__ int index(int tap, int summed, int result) {
    const int tile = (tap * kSides + result / kSide) * kSides + summed / kSide;
    return (tile * kSide + result % kSide) * kSide + summed % kSide;
  }
};

// A block packs one layer. `Backward` swaps in with out and mirrors the taps.
template <int Parts, bool Backward>
__global__ void __launch_bounds__(kPackThreads)
    pack_kernel(const float* weight, PackedWeights<Parts>* packed) {
  constexpr int kEach = kLayerWeights / kPackThreads;
  float values[kEach], largest = 0;
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    values[i] = weight[blockIdx.x * kLayerWeights + i * kPackThreads + threadIdx.x];
    largest = fmaxf(largest, fabsf(values[i]));
  }
  const Scale scale = block_scale(largest);

  PackedWeights<Parts>& to = packed[blockIdx.x];
  if (threadIdx.x == 0) to.undo = scale.undo;
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    const int from = i * kPackThreads + threadIdx.x;
    const int tap = from / (kWidth * kWidth), in = from / kWidth % kWidth, out = from % kWidth;
    const int at = Backward ? to.index(kTaps - 1 - tap, out, in) : to.index(tap, in, out);
#pragma unroll
    for (int part = 0; part < Parts; ++part) {
      to.cells[part * kLayerWeights + at] = part_of(values[i] * scale.apply, part);
    }
  }
}

template <int Parts, bool Backward>
const PackedWeights<Parts>* pack_weights(const EncoderShape& a, Context& context) {
  auto* packed = context.scratch<PackedWeights<Parts>>(2 * a.blocks);
  cuda::launch(context, pack_kernel<Parts, Backward>, 2 * a.blocks, kPackThreads, 0, a.weight,
               packed);
  return packed;
}

// The steps that a block owns, in a grid of count_tiles(shape) blocks.
template <int Steps>
struct Tile {
  int64_t series, first, length;

  __device__ explicit Tile(const EncoderShape& shape) {
    const unsigned tiles = ceil_div(shape.steps, Steps);
    series = blockIdx.x / tiles;
    first = int64_t{blockIdx.x % tiles} * Steps;
    length = shape.length(series);
  }

  __device__ bool empty() const { return first >= length; }

  // Zeroes the tile's steps past the end of the series.
  __device__ void clear_padding(Rows<float> rows, int64_t steps) const {
    for (int row = own_row(); row < Steps; row += kPass) {
      if (first + row >= length && first + row < steps) rows(series, first + row) = Quad{};
    }
  }
};

inline unsigned count_tiles(const EncoderShape& shape, int steps) {
  return cuda::blocks_for(shape.series * ceil_div(shape.steps, steps), 1);
}

// The shared memory of a block.
template <int Parts, int Steps>
struct Convolution {
  static constexpr int kShares = kLongTile / Steps;  // of each sum, which lie Steps rows apart

  Operand<Parts, kTaps * Steps> input;
  alignas(32) float result[kLongTile][kWidth + 4];

  // Convolves x, after a GELU if Activate, and calls finish(step, values) on the thread's four
  // channels of each real step. What `finish` leaves in `values` stays in `result`.
  template <bool Activate, class Finish>
  __device__ __forceinline__ void run(const Tile<Steps>& tile, Rows<const float> x,
                                      const PackedWeights<Parts>& weights, int64_t dilation,
                                      Finish finish) {
    // The taps' rows lie `gap` apart in `input`. At a small even dilation they share rows.
    const int gap = dilation % 2 == 0 && dilation < Steps ? dilation : Steps;
    Held<kTaps * Steps> held;
    held.template load<Activate>(x, tile.series, tile.length, [&](int row) -> int64_t {
      const int tap = (row >= gap) + (row >= 2 * gap), offset = row - tap * gap;
      return offset < Steps ? tile.first + (tap - 1) * dilation + offset : -1;
    });
    const float undo = input.fill(held);
    __syncthreads();

    const int place = cuda::warp_index() / kSides * kSide, top = place % Steps;
    const int left = cuda::warp_index() % kSides * kSide;
    Sums sums;
    wmma::fill_fragment(sums, 0.0f);
    if (tile.first + top < tile.length) {
#pragma unroll
      for (int i = 0; i < kTaps * kSides; i += kShares) {
        const int tap = i / kSides, channel = (i % kSides + place / Steps) * kSide;
        const Factor<Parts, wmma::matrix_a, wmma::row_major> a(input.at(tap * gap + top, channel),
                                                               kStride, input.kPartStride);
        const Factor<Parts, wmma::matrix_b, wmma::col_major> b(
            weights.cells + weights.index(tap, channel, left), kSide, kLayerWeights);
        multiply_add(sums, a, b);
      }
    }
    wmma::store_matrix_sync(&result[place][left], sums, kWidth + 4, wmma::mem_row_major);
    __syncthreads();

#pragma unroll
    for (int i = 0; i < Steps / kPass; ++i) {
      const int row = own_row() + kPass * i;
      if (tile.first + row >= tile.length) break;
      Quad& cell = *reinterpret_cast<Quad*>(&result[row][own_channel()]);
      Quad values = cell;
#pragma unroll
      for (int c = 0; c < 4; ++c) {
        if constexpr (kShares == 2) values.at[c] += result[Steps + row][own_channel() + c];
        values.at[c] = values.at[c] * undo * weights.undo;
      }
      finish(tile.first + row, values);
      cell = values;
    }
  }
};

}  // namespace fuzzyext::encoder
