// The forward pass of the dilated residual blocks of encoder.h. A task takes one series through
// every layer.
#include "convolution.h"
#include "gelu.h"

namespace fuzzyext {
namespace {

template <bool Fast>
class Encoder {
 public:
  Encoder(const EncoderShape& a, const float* bias, Context& context)
      : a_(a),
        bias_(bias),
        weights_(Convolution<Fast>::pack_weights(a, false, context)),
        plane_(a.steps * kWidth),
        room_(plane_ + Convolution<Fast>::room(a.steps)),
        scratch_(context.scratch<float>(min<int64_t>(context.threads(), a.series) * room_)) {}

  // `h` may be `output`. Unless `saved` is null, it gets the input of each layer after the first.
  void run(int64_t s, const float* h, float* output, float* peaks, float* saved, int worker) const {
    const int64_t n = a_.length(s);
    float* spare = scratch_ + worker * room_;
    for (int layer = 0; layer < 2 * a_.blocks; layer += 2, peaks += kWidth) {
      float* middle = saved ? saved + (layer + 1) * plane_ : spare;
      float* next = saved && layer + 2 < 2 * a_.blocks ? middle + plane_ : output;
      apply_layer(layer, h, nullptr, middle, n, spare + plane_);
      apply_layer(layer + 1, middle, h, next, n, spare + plane_);
      h = next;
      for (int c = 0; c < kWidth; ++c) peaks[c] = -INFINITY;
      fold_rows(h, n, peaks, [](V peak, V x) { return peak_of(peak, x); });
    }
  }

 private:
  // y = conv(gelu(x)) + skip. Any of the three may be the same memory.
  __attribute__((noinline)) void apply_layer(int layer, const float* x, const float* skip, float* y,
                                             int64_t n, float* room) const {
    Convolution<Fast> convolution(room);
    convolution.set_input(
        x, n, [](V x) FUZZYEXT_INLINE_LAMBDA { return gelu<Fast>(x).value; },
        [](V x) { return max(min(-x, splat(0.171f)), x); });
    const float* bias = bias_ + layer * kWidth;
    convolution.run(weights_[layer], a_.dilation(layer), [=](int64_t at, int c, V sum) {
      sum += load(bias + c);
      store(y + at, skip ? sum + load(skip + at) : sum);
    });
  }

  const EncoderShape& a_;
  const float* bias_;
  const typename Convolution<Fast>::Weights* weights_;
  int64_t plane_, room_;
  float* scratch_;
};

template <bool Fast>
void forward(const EncoderForward& a, Context& context) {
  const Encoder<Fast> encoder(a, a.bias, context);
  const int64_t plane = a.steps * kWidth;
  context.parallel_for(a.series, [&](int64_t s, int worker) {
    const FlushSubnormals flush;
    const int64_t n = a.length(s);
    const float* h = a.input + s * plane;
    float* saved = a.saved ? a.saved + s * 2 * a.blocks * plane : nullptr;
    if (saved && n) std::memcpy(saved, h, n * kWidth * sizeof(float));
    encoder.run(s, h, a.output + s * plane, a.peaks + s * a.blocks * kWidth, saved, worker);
    zero_rows(a.output + s * plane + n * kWidth, a.steps - n);
  });
}

template <bool Fast>
void peaks_alone(const EncoderPeaks& a, Context& context) {
  const Encoder<Fast> encoder(a, a.bias, context);
  const int64_t plane = a.steps * kWidth;
  float* scratch = context.scratch<float>(min<int64_t>(context.threads(), a.series) * plane);
  context.parallel_for(a.series, [&](int64_t s, int worker) {
    const FlushSubnormals flush;
    const int64_t n = a.length(s);
    float* h = scratch + worker * plane;
    for (int64_t t = 0; t < n; ++t) {
      std::memcpy(h + t * kWidth, a.input_layer + a.n_channels * kWidth, kWidth * sizeof(float));
    }
    multiply<float>(h, kWidth, {a.x + s * a.n_channels * a.steps, 1, a.steps}, a.input_layer,
                    kWidth, n, kWidth, a.n_channels, /*add=*/true);
    encoder.run(s, h, h, a.peaks + s * a.blocks * kWidth, nullptr, worker);
  });
}

}  // namespace

FUZZYEXT_KERNEL(EncoderForward, (args.fast ? forward<true> : forward<false>))
FUZZYEXT_KERNEL(EncoderPeaks, (args.fast ? peaks_alone<true> : peaks_alone<false>))

}  // namespace fuzzyext
