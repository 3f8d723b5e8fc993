// The backward pass of the dilated residual blocks of encoder.h. A task takes a run of series
// through one layer after another, and the runs' weight gradients are added in order.
#include "convolution.h"
#include "gelu.h"

namespace fuzzyext {
namespace {

// Room for one series in each of the forms that a backward layer needs.
struct Workspace {
  static constexpr int kPlanes = 5;
  float *act, *slope, *rows, *steps, *middle;
};

// An operand of the weight gradient: its words hold neighbouring steps of one channel.
template <class Format>
struct Steps {
  using Word = typename Format::Word;
  const Word* words;
  alignas(64) float scales[kWidth];

  // Row i of the words starts at step first + i * stride, where `first` is 0 or -1.
  Steps(const float* x, int64_t n, int64_t first, int64_t stride, float* room) {
    if constexpr (Format::kPack == 1) {
      words = x;
    } else {
      alignas(64) float inverses[kWidth], zeros[kWidth] = {};
      scale_channels(x, n, 32000, scales, inverses);
      Word* to = reinterpret_cast<Word*>(room);
      words = to - first * kWidth;
      for (int64_t t = first; t < n; t += stride, to += kWidth) {
        const float* rows[] = {t < 0 ? zeros : x + t * kWidth,
                               t + 1 < n ? x + (t + 1) * kWidth : zeros};
        FUZZYEXT_UNROLL for (int c = 0; c < kWidth; c += kN) {
          store(to + c,
                pack<Format>([&](int i) { return load(rows[i] + c) * load(inverses + c); }));
        }
      }
    }
  }
};

// grad_weight[tap] += act[t + (tap - 1) d]^T grad[t] over t < n.
template <class Format>
__attribute__((noinline)) void add_weight_gradient(const float* grad, int64_t n, int64_t dilation,
                                                   float* grad_weight, const Workspace& w) {
  constexpr int kPack = Format::kPack;
  // An even dilation never shifts a pair of steps into two.
  const int64_t stride = min<int64_t>(dilation, kPack);
  const Steps<Format> left(w.act, n, stride - kPack, stride, w.rows),
      right(grad, n, 0, kPack, w.steps);
  for (int tap = 0; tap < kTaps; ++tap, grad_weight += kWidth * kWidth) {
    const int64_t shift = (tap - 1) * dilation;
    if (dilation >= n && shift) continue;
    const int64_t first = max<int64_t>(0, -shift) / kPack;
    const int64_t depth = ceil_div(min(n, n - shift), kPack) - first;
    const auto* acts = left.words + (first * kPack + shift) / stride * kWidth;
    const auto add = [&](int in, int column, auto rows, auto op) FUZZYEXT_INLINE_LAMBDA {
      constexpr int kRows = rows;
      Vec<typename Format::Word> sum[kRows][kTileVectors] = {};
      multiply_tile(sum, acts + in, 1, kPack / stride * kWidth,
                    right.words + first * kWidth + column, kWidth, depth, op);
      FUZZYEXT_UNROLL for (int r = 0; r < kRows; ++r) {
        FUZZYEXT_UNROLL for (int v = 0; v < kTileVectors; ++v) {
          float* to = grad_weight + (in + r) * kWidth + column + v * kN;
          V value = __builtin_convertvector(sum[r][v], V);
          if (kPack > 1) value = value * load(right.scales + column + v * kN) * left.scales[in + r];
          store(to, load(to) + value);
        }
      }
    };
    with_op<Format>([&](auto op) FUZZYEXT_INLINE_LAMBDA {
      constexpr int kRest = kWidth % kTileRows;
      for (int column = 0; column < kWidth; column += kTileVectors * kN) {
        for (int in = 0; in < kWidth - kRest; in += kTileRows) {
          add(in, column, std::integral_constant<int, kTileRows>{}, op);
        }
        add(kWidth - kRest, column, std::integral_constant<int, kRest>{}, op);
      }
    });
  }
}

// From the gradient of a layer's output: adds to its weights' gradients, and sets
// grad_x = skip + the gradient of its input x.
template <bool Fast>
__attribute__((noinline)) void reverse_layer(const float* x, const float* grad, const float* skip,
                                             float* grad_x, int64_t n,
                                             const typename Convolution<Fast>::Weights& weights,
                                             int64_t dilation, float* grad_weight, float* grad_bias,
                                             const Workspace w) {
  for (int64_t i = 0; i < n * kWidth; i += kN) {
    const Gelu g = gelu<Fast>(load(x + i));
    store(w.act + i, g.value);
    store(w.slope + i, g.slope);
  }
  fold_rows(grad, n, grad_bias, [](V sum, V g) { return sum + g; });
  add_weight_gradient<FormatOf<Fast>>(grad, n, dilation, grad_weight, w);

  Convolution<Fast> convolution(w.rows);
  convolution.set_input(grad, n, [](V g) { return g; }, [](V g) { return abs(g); });
  convolution.run(weights, dilation, [=, slope = w.slope](int64_t at, int, V sum) {
    sum *= load(slope + at);
    store(grad_x + at, skip ? sum + load(skip + at) : sum);
  });
}

// The first series of run `run`, where the runs hold about the same number of steps.
int64_t run_start(const EncoderShape& a, int64_t run, int64_t runs) {
  if (run == runs) return a.series;
  int64_t total = 0, before = 0, s = 0;
  for (int64_t i = 0; i < a.series; ++i) total += a.length(i);
  while (s < a.series && (before + a.length(s) / 2) * runs < total * run) before += a.length(s++);
  return s;
}

template <bool Fast>
void backward(const EncoderBackward& a, Context& context) {
  const auto* weights = Convolution<Fast>::pack_weights(a, true, context);
  const int64_t layers = 2 * a.blocks, runs = min<int64_t>(context.threads(), a.series);
  const int64_t plane = a.steps * kWidth, padded = plane + 2 * kTileRows * kWidth;
  float* scratch = context.scratch<float>(runs * Workspace::kPlanes * padded);
  // The first run adds straight into the result.
  float* more_weight = context.scratch<float>((runs - 1) * layers * kLayerWeights);
  float* more_bias = context.scratch<float>((runs - 1) * layers * kWidth);
  const auto weight_sum = [&](int64_t run, int64_t layer) {
    return (run ? more_weight + (run - 1) * layers * kLayerWeights : a.grad_weight) +
           layer * kLayerWeights;
  };
  const auto bias_sum = [&](int64_t run, int64_t layer) {
    return (run ? more_bias + (run - 1) * layers * kWidth : a.grad_bias) + layer * kWidth;
  };

  context.parallel_for(runs, [&](int64_t run, int) {
    const FlushSubnormals flush;
    float* base = scratch + run * Workspace::kPlanes * padded;
    const Workspace w{base, base + padded, base + 2 * padded, base + 3 * padded, base + 4 * padded};
    const int64_t begin = run_start(a, run, runs), end = run_start(a, run + 1, runs);
    for (int layer = layers - 2; layer >= 0; layer -= 2) {
      zero_rows(weight_sum(run, layer), 2 * kTaps * kWidth);
      zero_rows(bias_sum(run, layer), 2);
      for (int64_t s = begin; s < end; ++s) {
        const int64_t n = a.length(s);
        const float* x = a.saved + (s * layers + layer) * plane;
        float* grad_h = a.grad_input + s * plane;
        const float* grad = layer == layers - 2 ? a.grad_output + s * plane : grad_h;
        reverse_layer<Fast>(x + plane, grad, nullptr, w.middle, n, weights[layer + 1],
                            a.dilation(layer), weight_sum(run, layer + 1), bias_sum(run, layer + 1),
                            w);
        reverse_layer<Fast>(x, w.middle, grad, grad_h, n, weights[layer], a.dilation(layer),
                            weight_sum(run, layer), bias_sum(run, layer), w);
        if (layer == 0) zero_rows(grad_h + n * kWidth, a.steps - n);
      }
    }
  });

  context.parallel_for(runs > 1 ? layers : 0, [&](int64_t layer, int) {
    const auto add = [](float* to, const float* from, int count) {
      for (int i = 0; i < count; i += kN) store(to + i, load(to + i) + load(from + i));
    };
    for (int64_t run = 1; run < runs; ++run) {
      add(weight_sum(0, layer), weight_sum(run, layer), kLayerWeights);
      add(bias_sum(0, layer), bias_sum(run, layer), kWidth);
    }
  });
}

}  // namespace

FUZZYEXT_KERNEL(EncoderBackward, (args.fast ? backward<true> : backward<false>))

}  // namespace fuzzyext
