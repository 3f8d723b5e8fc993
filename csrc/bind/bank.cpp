#include "../bank.h"

#include "tensor.h"

namespace fuzzyext {
namespace {

Tensor kernel_shares(Tensor x, Tensor lengths, Tensor taps, Tensor channels, Tensor dilations,
                     Tensor thresholds) {
  require(x.dim() == 3 && x.size(1) > 0 && x.size(2) > 0,
          "x must have shape [S, C, T] with C and T above 0, not ", shape_of(x));
  require(taps.dim() == 3, "taps must have shape [G, P, 9], not ", shape_of(taps));
  const int64_t series = x.size(0), kernels = taps.size(0), inputs = taps.size(1);
  x = checked(x, "x", ScalarType::Float, shape_of(x), x);
  lengths = checked(lengths, "lengths", ScalarType::Long, {series}, x);
  taps = checked(taps, "taps", ScalarType::Float, {kernels, inputs, kBankTaps}, x);
  channels = checked(channels, "channels", ScalarType::Long, {kernels, inputs}, x);
  dilations = checked(dilations, "dilations", ScalarType::Long, {kernels}, x);
  thresholds = checked(thresholds, "thresholds", ScalarType::Float, {kernels, kBankThresholds}, x);
  const Tensor shares = empty(x, {series, kernels, kBankThresholds});
  if (shares.numel() == 0) return shares;
  launch(KernelShares{series, x.size(1), x.size(2), kernels, inputs, data<float>(x),
                      data<int64_t>(lengths), data<float>(taps), data<int64_t>(channels),
                      data<int64_t>(dilations), data<float>(thresholds), data<float>(shares)},
         x);
  return shares;
}

void implement(Library& m) { m.impl("kernel_shares", TORCH_BOX(&kernel_shares)); }

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(fuzzyext, m) {
  m.def(
      "kernel_shares(Tensor x, Tensor lengths, Tensor taps, Tensor channels, Tensor dilations, "
      "Tensor thresholds) -> Tensor");
}
FUZZYEXT_IMPLEMENT(implement)

}  // namespace fuzzyext
