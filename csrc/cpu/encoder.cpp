// The dilated residual blocks of encoder.h.
//
// Forward, a task takes one series through every layer. Backward, a task takes a run of series
// through one layer after another, and the runs' weight gradients are added in order.
// Operands of products are 32-bit words: one float, or two bfloat16 where the CPU multiplies those.
#include "../encoder.h"

#include "simd.h"

namespace fuzzyext {
namespace {

using V = Vec<float>;
constexpr int kN = kLanes<float>;
constexpr int kMargin = kTileRows;  // zero rows around a series, so that a tile may overhang it

struct Float32 : MultiplyAdd {
  static constexpr int kPack = 1;  // numbers in a word
  static FUZZYEXT_INLINE V pack(const float* from, int64_t) { return load(from); }
};

#ifdef __AVX512F__
struct BFloat16 {
  static constexpr int kPack = 2;
  static FUZZYEXT_INLINE V pack(const float* from, int64_t to_second) {
    const auto low = (Vec<uint32_t>)load(from), high = (Vec<uint32_t>)load(from + to_second);
    return (V)(((low + 0x8000) >> 16) | ((high + 0x8000) & 0xffff0000));
  }
  FUZZYEXT_INLINE V operator()(V sum, V a, V b) const {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
  }
};
#endif

template <class Format>
constexpr int kWords = kWidth / Format::kPack;  // in a row; word c holds channels c and c + kWords

struct Gelu {
  V value, slope;
};

// The normal tail is Abramowitz and Stegun's 7.1.26, which shares its exponential with the slope.
FUZZYEXT_INLINE Gelu gelu(V x) {
  const V bell = exp2(x * x * -0.72134752f);
  const V t = 1.0f / (1.0f + 0.23164190f * max(x, -x));
  const V series =
      (((0.53070271f * t - 0.72657601f) * t + 0.71070687f) * t - 0.14224837f) * t + 0.12741480f;
  const V tail = series * t * bell;
  const V below = x > 0 ? 1.0f - tail : tail;
  return {x * below, below + x * bell * 0.39894228f};
}

void zero_rows(float* rows, int64_t count, int width = kWidth) {
  if (count > 0) std::memset(rows, 0, count * width * sizeof(float));
}

// Packs one row of 64 channels into words.
template <class Format>
FUZZYEXT_INLINE void pack_row(const float* row, float* words) {
  FUZZYEXT_UNROLL for (int c = 0; c < kWords<Format>; c += kN) {
    store(words + c, Format::pack(row + c, kWords<Format>));
  }
}

// Each layer's weights as [3, words, 64]. `Backward` swaps in with out and mirrors the taps.
template <class Format, bool Backward>
const float* pack_weights(const EncoderShape& a, Context& context) {
  if (Format::kPack == 1 && !Backward) return a.weight;
  constexpr int kSize = kWords<Format> * kWidth;
  float* packed = context.scratch<float>(2 * a.blocks * kTaps * kSize);
  context.parallel_for(2 * a.blocks, [&](int64_t layer, int) {
    for (int tap = 0; tap < kTaps; ++tap) {
      const float* from = a.weight + (layer * kTaps + tap) * kWidth * kWidth;
      alignas(64) float swapped[kWidth * kWidth];
      if (Backward) {
        for (int i = 0; i < kWidth; ++i) {
          for (int o = 0; o < kWidth; ++o) swapped[o * kWidth + i] = from[i * kWidth + o];
        }
        from = swapped;
      }
      float* to = packed + (layer * kTaps + (Backward ? kTaps - 1 - tap : tap)) * kSize;
      for (int i = 0; i < kSize; i += kN) store(to + i, Format::pack(from + i, kSize));
    }
  });
  return packed;
}

// The sums of kTileRows steps from t on. A tap that sees only padding is skipped.
// Kept out of line: beside its callers' work, the accumulators no longer fit in registers.
template <class Format>
__attribute__((noinline)) void convolve_tile(const float* rows, int64_t t, int64_t n,
                                             const float* weight, int64_t dilation, float* out) {
  constexpr int kRow = kWords<Format>;
  for (int column = 0; column < kWidth; column += kTileVectors * kN) {
    V sum[kTileRows][kTileVectors] = {};
    for (int tap = 0; tap < kTaps; ++tap) {
      const int64_t from = t + (tap - 1) * dilation;
      if (from <= -kTileRows || from >= n) continue;
      multiply_tile(sum, rows + from * kRow, kRow, 1, weight + tap * kRow * kWidth + column, kWidth,
                    kRow, Format{});
    }
    FUZZYEXT_UNROLL for (int r = 0; r < kTileRows; ++r) {
      FUZZYEXT_UNROLL for (int v = 0; v < kTileVectors; ++v) {
        store(out + r * kWidth + column + v * kN, sum[r][v]);
      }
    }
  }
}

// Convolves n packed rows, and calls finish(offset into [n, 64], channel, sum) on each vector.
template <class Format, class Finish>
FUZZYEXT_INLINE void convolve(float* rows, int64_t n, const float* weight, int64_t dilation,
                              const Finish& finish) {
  zero_rows(rows - kMargin * kWords<Format>, kMargin, kWords<Format>);
  zero_rows(rows + n * kWords<Format>, kMargin, kWords<Format>);
  for (int64_t t = 0; t < n; t += kTileRows) {
    alignas(64) float tile[kTileRows * kWidth];
    convolve_tile<Format>(rows, t, n, weight, dilation, tile);
    for (int r = 0; r < min<int64_t>(kTileRows, n - t); ++r) {
      FUZZYEXT_UNROLL for (int c = 0; c < kWidth; c += kN) {
        finish((t + r) * kWidth + c, c, load(tile + r * kWidth + c));
      }
    }
  }
}

// One layer: y = conv(gelu(x)) + skip. Any of the three may be the same memory.
template <class Format>
void apply_layer(const float* x, const float* skip, float* y, int64_t n, const float* weight,
                 const float* bias, int64_t dilation, float* rows) {
  for (int64_t t = 0; t < n; ++t) {
    alignas(64) float row[kWidth];
    FUZZYEXT_UNROLL for (int c = 0; c < kWidth; c += kN) {
      store(row + c, gelu(load(x + t * kWidth + c)).value);
    }
    pack_row<Format>(row, rows + t * kWords<Format>);
  }
  convolve<Format>(rows, n, weight, dilation, [=](int64_t at, int c, V sum) {
    store(y + at, sum + load(bias + c) + (skip ? load(skip + at) : V{}));
  });
}

// Folds the n rows of x into `into`, channel by channel.
template <class Op>
FUZZYEXT_INLINE void fold_rows(const float* x, int64_t n, float* into, Op op) {
  V total[kWidth / kN];
  FUZZYEXT_UNROLL for (int v = 0; v < kWidth / kN; ++v) total[v] = load(into + v * kN);
  for (int64_t t = 0; t < n; ++t) {
    FUZZYEXT_UNROLL for (int v = 0; v < kWidth / kN; ++v) {
      total[v] = op(total[v], load(x + t * kWidth + v * kN));
    }
  }
  FUZZYEXT_UNROLL for (int v = 0; v < kWidth / kN; ++v) store(into + v * kN, total[v]);
}

template <class Format>
void forward(const EncoderForward& a, Context& context) {
  constexpr int kLayerWords = kLayerWeights / Format::kPack;
  const float* weight = pack_weights<Format, false>(a, context);
  const int64_t plane = a.steps * kWidth, padded = plane + 2 * kMargin * kWidth;
  float* scratch = context.scratch<float>(min<int64_t>(context.threads(), a.series) * 2 * padded);

  context.parallel_for(a.series, [&](int64_t s, int worker) {
    const FlushSubnormals flush;
    const int64_t n = a.length(s);
    float* spare = scratch + worker * 2 * padded;
    float* rows = spare + padded + kMargin * kWidth;
    float* saved = a.saved ? a.saved + s * 2 * a.blocks * plane : nullptr;
    float* output = a.output + s * plane;
    const float* h = a.input + s * plane;
    if (saved && n) std::memcpy(saved, h, n * kWidth * sizeof(float));

    for (int layer = 0; layer < 2 * a.blocks; layer += 2) {
      float* middle = saved ? saved + (layer + 1) * plane : spare;
      float* next = saved && layer + 2 < 2 * a.blocks ? middle + plane : output;
      apply_layer<Format>(h, nullptr, middle, n, weight + layer * kLayerWords,
                          a.bias + layer * kWidth, a.dilation(layer), rows);
      apply_layer<Format>(middle, h, next, n, weight + (layer + 1) * kLayerWords,
                          a.bias + (layer + 1) * kWidth, a.dilation(layer), rows);
      h = next;
      float* peaks = a.peaks + (s * a.blocks + layer / 2) * kWidth;
      for (int c = 0; c < kWidth; ++c) peaks[c] = -INFINITY;
      fold_rows(h, n, peaks, [](V most, V x) { return max(most, x); });
    }
    zero_rows(output + n * kWidth, a.steps - n);
  });
}

// grad_weight[tap] += act[t + (tap - 1) d]^T grad[t] over t < n. Here a word holds neighbouring
// steps of one channel: row t of `act` starts at step t, and row j of `grad` at step j * kPack.
template <class Format>
void add_weight_gradient(const float* act, const float* grad, int64_t n, int64_t dilation,
                         float* grad_weight) {
  constexpr int kPack = Format::kPack;
  for (int tap = 0; tap < kTaps; ++tap, grad_weight += kWidth * kWidth) {
    const int64_t shift = (tap - 1) * dilation;
    if (dilation >= n && shift) continue;
    const int64_t first = max<int64_t>(0, -shift) / kPack;
    const int64_t depth = ceil_div(min(n, n - shift), kPack) - first;
    for (int column = 0; column < kWidth; column += kTileVectors * kN) {
      for_tiles<kTileRows>(kWidth, [&](int64_t in, auto rows) {
        float* to = grad_weight + in * kWidth + column;
        constexpr int kRows = rows();
        V sum[kRows][kTileVectors] = {};
        multiply_tile(sum, act + (first * kPack + shift) * kWidth + in, 1, kPack * kWidth,
                      grad + first * kWidth + column, kWidth, depth, Format{});
        FUZZYEXT_UNROLL for (int r = 0; r < kRows; ++r) {
          FUZZYEXT_UNROLL for (int v = 0; v < kTileVectors; ++v) {
            store(to + r * kWidth + v * kN, load(to + r * kWidth + v * kN) + sum[r][v]);
          }
        }
      });
    }
  }
}

// Room for one series in each of the forms that a backward layer needs.
struct Workspace {
  static constexpr int kPlanes = 5;
  float *act, *slope, *rows, *steps, *middle;
};

// From the gradient of a layer's output: adds to its weights' gradients, and sets
// grad_x = skip + the gradient of its input x.
template <class Format>
void reverse_layer(const float* x, const float* grad, const float* skip, float* grad_x, int64_t n,
                   const float* weight, int64_t dilation, float* grad_weight, float* grad_bias,
                   const Workspace& w) {
  constexpr int kPack = Format::kPack;
  for (int64_t i = 0; i < n * kWidth; i += kN) {
    const Gelu g = gelu(load(x + i));
    store(w.act + i, g.value);
    store(w.slope + i, g.slope);
  }
  fold_rows(grad, n, grad_bias, [](V sum, V g) { return sum + g; });
  for (int64_t t = 0; t < n; ++t) pack_row<Format>(grad + t * kWidth, w.rows + t * kWords<Format>);

  if constexpr (kPack == 2) {
    zero_rows(w.act - kWidth, 1);
    zero_rows(w.act + n * kWidth, 1);
    for (int64_t i = -kWidth; i < n * kWidth; i += kN) {
      store(w.act + i, Format::pack(w.act + i, kWidth));
    }
    for (int64_t t = 0; t < n; t += 2) {
      alignas(64) float last[2 * kWidth];
      const float* pair = grad + t * kWidth;
      if (t + 1 == n) {
        std::memcpy(last, pair, sizeof last / 2);
        zero_rows(last + kWidth, 1);
        pair = last;
      }
      for (int c = 0; c < kWidth; c += kN) {
        store(w.steps + t / 2 * kWidth + c, Format::pack(pair + c, kWidth));
      }
    }
  }
  add_weight_gradient<Format>(w.act, kPack == 2 ? w.steps : w.rows, n, dilation, grad_weight);
  const float* slope = w.slope;
  convolve<Format>(w.rows, n, weight, dilation, [=](int64_t at, int, V sum) {
    store(grad_x + at, sum * load(slope + at) + (skip ? load(skip + at) : V{}));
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

template <class Format>
void backward(const EncoderBackward& a, Context& context) {
  constexpr int kLayerWords = kLayerWeights / Format::kPack;
  const float* weight = pack_weights<Format, true>(a, context);
  const int64_t layers = 2 * a.blocks, runs = min<int64_t>(context.threads(), a.series);
  const int64_t plane = a.steps * kWidth, padded = plane + (2 * kMargin + 1) * kWidth;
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
    float* base = scratch + run * Workspace::kPlanes * padded + kMargin * kWidth;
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
        reverse_layer<Format>(x + plane, grad, nullptr, w.middle, n,
                              weight + (layer + 1) * kLayerWords, a.dilation(layer),
                              weight_sum(run, layer + 1), bias_sum(run, layer + 1), w);
        reverse_layer<Format>(x, w.middle, grad, grad_h, n, weight + layer * kLayerWords,
                              a.dilation(layer), weight_sum(run, layer), bias_sum(run, layer), w);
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

template <class Run>
void with_format([[maybe_unused]] bool fast, const Run& run) {
#ifdef __AVX512F__
  if (fast && __builtin_cpu_supports("avx512bf16")) return run(BFloat16{});
#endif
  run(Float32{});
}

void encode(const EncoderForward& a, Context& context) {
  with_format(a.fast, [&](auto format) { forward<decltype(format)>(a, context); });
}

void reverse(const EncoderBackward& a, Context& context) {
  with_format(a.fast, [&](auto format) { backward<decltype(format)>(a, context); });
}

}  // namespace

FUZZYEXT_KERNEL(EncoderForward, encode)
FUZZYEXT_KERNEL(EncoderBackward, reverse)

}  // namespace fuzzyext
