#include "batch.h"

namespace fuzzyext {
namespace {

Tensor mix_hard_negatives(Tensor z, std::optional<Tensor> labels, std::optional<Tensor> lengths,
                          Tensor seed, double mix, bool across_series, bool transpose) {
  const CheckedBatch checks(z, "z", labels, lengths, seed);
  const Tensor in = checks.view(z, "z"), out = empty(z, checks.shape());
  const auto run = [&]<class T>(T share) {
    launch(MixHardNegatives<T>{checks.batch(), across_series, transpose, share, data<T>(in),
                               data<T>(out)},
           z);
  };
  if (out.numel() == 0) return out;
  z.scalar_type() == ScalarType::Double ? run(mix) : run(static_cast<float>(mix));
  return out;
}

void implement(Library& m) { m.impl("mix_hard_negatives", TORCH_BOX(&mix_hard_negatives)); }

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(fuzzyext, m) {
  m.def(
      "mix_hard_negatives(Tensor z, Tensor? labels, Tensor? lengths, Tensor seed, float mix, "
      "bool across_series, bool transpose) -> Tensor");
}
FUZZYEXT_IMPLEMENT(implement)

}  // namespace fuzzyext
