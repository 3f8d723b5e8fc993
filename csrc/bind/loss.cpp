#include "../loss.h"

#include <tuple>

#include "batch.h"

namespace fuzzyext {
namespace {

// Returns the loss and its gradients [views, B, L, D] in the order b, c, a. There are no views in
// that tensor unless `with_gradients`, and no hard negatives unless there is a seed.
std::tuple<Tensor, Tensor> contrastive_loss(Tensor zb, Tensor zc, std::optional<Tensor> za,
                                            std::optional<Tensor> labels,
                                            std::optional<Tensor> lengths,
                                            std::optional<Tensor> seed, double mix,
                                            double temperature, bool cluster_pairs,
                                            bool with_gradients) {
  const CheckedBatch checks(zb, "zb", labels, lengths, seed);
  const Tensor b = checks.view(zb, "zb"), c = checks.view(zc, "zc");
  if (za) za = checks.view(*za, "za");
  const int views = za ? 3 : 2;
  Shape shape = checks.shape();
  shape.insert(shape.begin(), with_gradients ? views : 0);
  const Tensor loss = empty(b, {}), gradients = empty(b, shape);
  const auto run = [&]<class T>(T share) {
    launch(ContrastiveLoss<T>{checks.batch(),
                              views,
                              {data<T>(b), data<T>(c), data<T>(za)},
                              share,
                              temperature,
                              cluster_pairs,
                              data<T>(loss),
                              with_gradients ? data<T>(gradients) : nullptr},
           b);
  };
  if (b.numel() == 0) return {torch::stable::fill_(loss, 0), gradients};
  b.scalar_type() == ScalarType::Double ? run(mix) : run(static_cast<float>(mix));
  return {loss, gradients};
}

void implement(Library& m) { m.impl("contrastive_loss", TORCH_BOX(&contrastive_loss)); }

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(fuzzyext, m) {
  m.def(
      "contrastive_loss(Tensor zb, Tensor zc, Tensor? za, Tensor? labels, Tensor? lengths, "
      "Tensor? seed, float mix, float temperature, bool cluster_pairs, bool with_gradients) "
      "-> (Tensor, Tensor)");
}
FUZZYEXT_IMPLEMENT(implement)

}  // namespace fuzzyext
