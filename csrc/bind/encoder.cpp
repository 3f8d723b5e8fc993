#include "../encoder.h"

#include <tuple>

#include "tensor.h"

namespace fuzzyext {
namespace {

using Tensors = std::tuple<Tensor, Tensor, Tensor>;

// Checks what both passes take, and makes it contiguous in place.
EncoderShape describe(Tensor& h, Tensor& weight, std::optional<Tensor>& lengths,
                      int64_t first_block, bool fast) {
  require(h.dim() == 3, "h must have shape [S, T, 64], not ", shape_of(h));
  require(weight.dim() == 4 && weight.size(0) > 0 && weight.size(0) % 2 == 0,
          "weight must have shape [2 * blocks, 3, 64, 64], not ", shape_of(weight));
  const int64_t series = h.size(0), steps = h.size(1), layers = weight.size(0);
  require(first_block >= 0 && first_block + layers / 2 <= 30,
          "first_block must keep the dilations between 1 and 2^29");
  h = checked(h, "h", ScalarType::Float, {series, steps, kWidth}, h);
  weight = checked(weight, "weight", ScalarType::Float, {layers, kTaps, kWidth, kWidth}, h);
  if (lengths) lengths = checked(*lengths, "lengths", ScalarType::Long, {series}, h);
  return {series,
          steps,
          static_cast<int>(layers / 2),
          static_cast<int>(first_block),
          data<int64_t>(lengths),
          data<float>(weight),
          fast};
}

Tensors forward(Tensor h, Tensor weight, Tensor bias, std::optional<Tensor> lengths,
                int64_t first_block, bool fast, bool save) {
  const EncoderShape shape = describe(h, weight, lengths, first_block, fast);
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
  const EncoderShape shape = describe(grad, weight, lengths, first_block, fast);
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

void implement(Library& m) {
  m.impl("dilated_blocks", TORCH_BOX(&forward));
  m.impl("dilated_blocks_backward", TORCH_BOX(&backward));
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(fuzzyext, m) {
  m.def(
      "dilated_blocks(Tensor h, Tensor weight, Tensor bias, Tensor? lengths, int first_block, "
      "bool fast, bool save) -> (Tensor, Tensor, Tensor)");
  m.def(
      "dilated_blocks_backward(Tensor grad, Tensor weight, Tensor saved, Tensor? lengths, "
      "int first_block, bool fast) -> (Tensor, Tensor, Tensor)");
}
FUZZYEXT_IMPLEMENT(implement)

}  // namespace fuzzyext
