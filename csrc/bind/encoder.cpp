#include "../encoder.h"

#include <tuple>

#include "tensor.h"

namespace fuzzyext {
namespace {

using Tensors = std::tuple<Tensor, Tensor, Tensor>;

// Checks what all three ops take, and makes it contiguous in place.
EncoderShape describe(const Tensor& like, int64_t steps, Tensor& weight,
                      std::optional<Tensor>& lengths, int64_t first_block, bool fast) {
  require(weight.dim() == 4 && weight.size(0) > 0 && weight.size(0) % 2 == 0,
          "weight must have shape [2 * blocks, 3, 64, 64], not ", shape_of(weight));
  const int64_t series = like.size(0), layers = weight.size(0);
  require(first_block >= 0 && first_block + layers / 2 <= 30,
          "first_block must keep the dilations between 1 and 2^29");
  weight = checked(weight, "weight", ScalarType::Float, {layers, kTaps, kWidth, kWidth}, like);
  if (lengths) lengths = checked(*lengths, "lengths", ScalarType::Long, {series}, like);
  return {series,
          steps,
          static_cast<int>(layers / 2),
          static_cast<int>(first_block),
          data<int64_t>(lengths),
          data<float>(weight),
          fast};
}

Tensor checked_rows(const Tensor& h) {
  require(h.dim() == 3, "h must have shape [S, T, 64], not ", shape_of(h));
  return checked(h, "h", ScalarType::Float, {h.size(0), h.size(1), kWidth}, h);
}

Tensors forward(Tensor h, Tensor weight, Tensor bias, std::optional<Tensor> lengths,
                int64_t first_block, bool fast, bool save) {
  h = checked_rows(h);
  const EncoderShape shape = describe(h, h.size(1), weight, lengths, first_block, fast);
  const int64_t layers = weight.size(0);
  bias = checked(bias, "bias", ScalarType::Float, {layers, kWidth}, h);
  const Tensor output = empty(h, shape_of(h));
  const Tensor peaks = empty(h, {shape.series, shape.blocks, kWidth});
  const Tensor saved = empty(h, {shape.series, save ? layers : 0, shape.steps, kWidth});
  if (shape.series > 0) {
    launch(EncoderForward{shape, data<float>(h), data<float>(bias), data<float>(output),
                          data<float>(peaks), save ? data<float>(saved) : nullptr},
           h);
  }
  return {output, peaks, saved};
}

Tensors backward(Tensor grad, Tensor weight, Tensor saved, std::optional<Tensor> lengths,
                 int64_t first_block, bool fast) {
  grad = checked_rows(grad);
  const EncoderShape shape = describe(grad, grad.size(1), weight, lengths, first_block, fast);
  const int64_t layers = weight.size(0);
  saved =
      checked(saved, "saved", ScalarType::Float, {shape.series, layers, shape.steps, kWidth}, grad);
  const Tensor grad_input = empty(grad, shape_of(grad));
  Tensor grad_weight = empty(grad, shape_of(weight)), grad_bias = empty(grad, {layers, kWidth});
  if (grad.numel() == 0) {
    return {grad_input, torch::stable::zero_(grad_weight), torch::stable::zero_(grad_bias)};
  }
  launch(EncoderBackward{shape, data<float>(saved), data<float>(grad), data<float>(grad_input),
                         data<float>(grad_weight), data<float>(grad_bias)},
         grad);
  return {grad_input, grad_weight, grad_bias};
}

Tensor peaks_alone(Tensor x, Tensor input_layer, Tensor weight, Tensor bias,
                   std::optional<Tensor> lengths, bool fast) {
  require(x.dim() == 3, "x must have shape [S, C, T], not ", shape_of(x));
  x = checked(x, "x", ScalarType::Float, shape_of(x), x);
  const EncoderShape shape = describe(x, x.size(2), weight, lengths, 0, fast);
  input_layer = checked(input_layer, "input_layer", ScalarType::Float, {x.size(1) + 1, kWidth}, x);
  bias = checked(bias, "bias", ScalarType::Float, {weight.size(0), kWidth}, x);
  const Tensor peaks = empty(x, {shape.series, shape.blocks, kWidth});
  if (shape.series > 0) {
    launch(EncoderPeaks{shape, x.size(1), data<float>(x), data<float>(input_layer),
                        data<float>(bias), data<float>(peaks)},
           x);
  }
  return peaks;
}

void implement(Library& m) {
  m.impl("dilated_peaks", TORCH_BOX(&peaks_alone));
  m.impl("dilated_blocks", TORCH_BOX(&forward));
  m.impl("dilated_blocks_backward", TORCH_BOX(&backward));
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(fuzzyext, m) {
  m.def(
      "dilated_peaks(Tensor x, Tensor input_layer, Tensor weight, Tensor bias, Tensor? lengths, "
      "bool fast) -> Tensor");
  m.def(
      "dilated_blocks(Tensor h, Tensor weight, Tensor bias, Tensor? lengths, int first_block, "
      "bool fast, bool save) -> (Tensor, Tensor, Tensor)");
  m.def(
      "dilated_blocks_backward(Tensor grad, Tensor weight, Tensor saved, Tensor? lengths, "
      "int first_block, bool fast) -> (Tensor, Tensor, Tensor)");
}
FUZZYEXT_IMPLEMENT(implement)

}  // namespace fuzzyext
