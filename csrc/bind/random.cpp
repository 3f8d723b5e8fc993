#include "../random.h"

#include "tensor.h"

namespace fuzzyext {
namespace {

template <bool Normal>
Tensor draw(Tensor seed, int64_t stream, Shape shape) {
  seed = checked(seed, "seed", ScalarType::Long, {}, seed);
  const Tensor out = empty(seed, shape, ScalarType::Float);
  require(out.numel() <= UINT32_MAX, "shape ", shape, " holds 2^32 values or more");
  if (out.numel() == 0) return out;
  launch(RandomNumbers<Normal>{data<int64_t>(seed), static_cast<uint32_t>(stream), out.numel(),
                               data<float>(out)},
         seed);
  return out;
}

void implement(Library& m) {
  m.impl("random_uniform", TORCH_BOX(&draw<false>));
  m.impl("random_normal", TORCH_BOX(&draw<true>));
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(fuzzyext, m) {
  m.def("random_uniform(Tensor seed, int stream, int[] shape) -> Tensor");
  m.def("random_normal(Tensor seed, int stream, int[] shape) -> Tensor");
}
FUZZYEXT_IMPLEMENT(implement)

}  // namespace fuzzyext
