#include "../neighbors.h"

#include <tuple>

#include "tensor.h"

namespace fuzzyext {
namespace {

std::tuple<Tensor, Tensor> nearest_neighbors(Tensor queries, Tensor points, int64_t k) {
  require(queries.dim() == 2, "queries must have shape [N, D], not ", shape_of(queries));
  require(points.dim() == 2 && points.size(0) < INT32_MAX,
          "points must have shape [M, D] with M below 2^31, not ", shape_of(points));
  const int64_t n_queries = queries.size(0), n_points = points.size(0), features = queries.size(1);
  require(k >= 0 && k <= n_points, "k must be from 0 to the number of points, ", n_points, ", not ",
          k);
  queries = checked(queries, "queries", ScalarType::Float, {n_queries, features}, queries);
  points = checked(points, "points", ScalarType::Float, {n_points, features}, queries);
  const Tensor distances = empty(queries, {n_queries, k});
  const Tensor indices = empty(queries, {n_queries, k}, ScalarType::Long);
  if (distances.numel() > 0) {
    launch(NearestNeighbors{n_queries, n_points, features, k, data<float>(queries),
                            data<float>(points), data<float>(distances), data<int64_t>(indices)},
           queries);
  }
  return {distances, indices};
}

void implement(Library& m) { m.impl("nearest_neighbors", TORCH_BOX(&nearest_neighbors)); }

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(fuzzyext, m) {
  m.def("nearest_neighbors(Tensor queries, Tensor points, int k) -> (Tensor, Tensor)");
}
FUZZYEXT_IMPLEMENT(implement)

}  // namespace fuzzyext
