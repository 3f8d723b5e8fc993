#include "../step.h"

#include <algorithm>
#include <tuple>

#include "tensor.h"

namespace fuzzyext {
namespace {

using Optional = std::optional<Tensor>;
constexpr ScalarType kFloat = ScalarType::Float, kLong = ScalarType::Long;

// Checks the number of axes and the dtype, and makes the tensor contiguous in place.
Shape described(Tensor& tensor, const char* name, const char* axes, ScalarType dtype,
                const Tensor& like) {
  const Shape shape = shape_of(tensor);
  const std::string text = axes;
  require(tensor.dim() == 1 + std::count(text.begin(), text.end(), ','), name, " must have shape [",
          axes, "], not ", shape);
  tensor = checked(tensor, name, dtype, shape, like);
  return shape;
}

std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor, Tensor> draw_views(
    Tensor values, Tensor bounds, Tensor order, Tensor seed, Optional cores, Optional members,
    Optional first, Optional sizes, int64_t batch, int64_t views, int64_t window, int64_t excerpt,
    double noise) {
  const Shape shape = described(values, "values", "steps, C", kFloat, values);
  const int64_t n = described(order, "order", "n", kLong, values)[0];
  bounds = checked(bounds, "bounds", kLong, {n + 1}, values);
  seed = checked(seed, "seed", kLong, {}, values);
  for (Optional* part : {&cores, &members, &first, &sizes}) {
    require(part->has_value() == cores.has_value(), "core_sets must hold four tensors");
    if (cores) *part = checked(**part, "each of core_sets", kLong, {n}, values);
  }
  require(batch >= 1 && batch <= n, "batch_size must be from 1 to the ", n, " series, not ", batch);
  require(views == 2 || views == 3, "there must be 2 or 3 views");
  require(window >= 1 && excerpt >= 0, "window must be positive, and excerpt not negative");
  require(n < INT32_MAX && shape[0] < INT32_MAX, "values must have under 2^31 steps and series");

  const int64_t series = (views + (excerpt > 0)) * batch, steps = std::max(window, excerpt);
  const Tensor x = empty(values, {series, steps, shape[1] + 1});
  const Tensor lengths = empty(order, {series}), leads = empty(order, {views * batch});
  const Tensor rows = empty(order, {batch}), labels = empty(order, {batch});
  const Tensor overlap = empty(order, {batch});
  const auto at = [](const auto& tensor) { return data<int64_t>(tensor); };
  launch(DrawViews{n,
                   shape[0],
                   shape[1],
                   data<float>(values),
                   at(bounds),
                   at(order),
                   at(cores),
                   at(members),
                   at(first),
                   at(sizes),
                   at(seed),
                   batch,
                   views,
                   window,
                   excerpt,
                   steps,
                   static_cast<float>(noise),
                   data<float>(x),
                   at(lengths),
                   at(leads),
                   at(rows),
                   at(labels),
                   at(overlap)},
         values);
  return {x, lengths, leads, rows, labels, overlap};
}

CropShape describe_crops(const Tensor& like, const Shape& shape, Tensor& starts, Tensor& lengths,
                         int64_t window) {
  const int64_t cropped = described(starts, "starts", "R", kLong, like)[0];
  lengths = checked(lengths, "lengths", kLong, {shape[0]}, like);
  require(cropped <= shape[0], "starts has ", cropped, " entries for ", shape[0], " series");
  require(window >= 0 && shape[1] < INT32_MAX, "window must not be negative, nor T 2^31 or more");
  return {
      shape[0], shape[1], shape[2], cropped, window, data<int64_t>(starts), data<int64_t>(lengths)};
}

std::tuple<Tensor, Tensor, Tensor> crop_and_pool(Tensor z, Tensor starts, Tensor lengths,
                                                 int64_t window) {
  const Shape shape = described(z, "z", "S, T, D", kFloat, z);
  const CropShape a = describe_crops(z, shape, starts, lengths, window);
  const Tensor crops = empty(z, {a.cropped, window, a.features});
  const Tensor pooled = empty(z, {a.series - a.cropped, a.features});
  const Tensor places = empty(z, shape_of(pooled), ScalarType::Int);
  launch(CropAndPool{a, data<float>(z), data<float>(crops), data<float>(pooled),
                     data<int32_t>(places)},
         z);
  return {crops, pooled, places};
}

Tensor crop_and_pool_backward(Tensor crops, Tensor pooled, Tensor places, Tensor starts,
                              Tensor lengths, int64_t steps) {
  const Shape shape = described(crops, "grad_crops", "R, W, D", kFloat, crops);
  const int64_t others = described(pooled, "grad_pooled", "S - R, D", kFloat, crops)[0];
  pooled = checked(pooled, "grad_pooled", kFloat, {others, shape[2]}, crops);
  places = checked(places, "places", ScalarType::Int, shape_of(pooled), crops);
  starts = checked(starts, "starts", kLong, {shape[0]}, crops);
  const Tensor grad = empty(crops, {shape[0] + others, steps, shape[2]});
  launch(CropAndPoolBackward{describe_crops(crops, shape_of(grad), starts, lengths, shape[1]),
                             data<float>(crops), data<float>(pooled), data<int32_t>(places),
                             data<float>(grad)},
         crops);
  return grad;
}

std::tuple<Tensor, Tensor> clustering_loss(Tensor x, Tensor centers, Tensor memberships,
                                           Optional mean, Optional axes, double floor,
                                           double limit) {
  const Shape shape = described(x, "x", "B, F", kFloat, x);
  const Shape own = described(centers, "centers", "K, D", kFloat, x);
  memberships = checked(memberships, "memberships", kFloat, {shape[0], own[0]}, x);
  require(mean.has_value() == axes.has_value(), "a projection has both a mean and axes");
  if (axes) {
    mean = checked(*mean, "mean", kFloat, {shape[1]}, x);
    axes = checked(*axes, "axes", kFloat, {shape[1], own[1]}, x);
    require(axes->numel() > 0, "axes must not be empty");
  } else {
    centers = checked(centers, "centers", kFloat, {own[0], shape[1]}, x);
  }
  const Tensor losses = empty(x, {shape[0]}), gradients = empty(x, shape);
  launch(ClusteringLoss{shape[0], shape[1], own[1], own[0], data<float>(x), data<float>(centers),
                        data<float>(memberships), data<float>(mean), data<float>(axes),
                        static_cast<float>(floor), static_cast<float>(limit), data<float>(losses),
                        data<float>(gradients)},
         x);
  return {losses, gradients};
}

void implement(Library& m) {
  m.impl("draw_views", TORCH_BOX(&draw_views));
  m.impl("crop_and_pool", TORCH_BOX(&crop_and_pool));
  m.impl("crop_and_pool_backward", TORCH_BOX(&crop_and_pool_backward));
  m.impl("clustering_loss", TORCH_BOX(&clustering_loss));
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(fuzzyext, m) {
  m.def(
      "draw_views(Tensor values, Tensor bounds, Tensor order, Tensor seed, Tensor? cores, "
      "Tensor? members, Tensor? first, Tensor? sizes, int batch, int views, int window, "
      "int excerpt, float noise) -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)");
  m.def(
      "crop_and_pool(Tensor z, Tensor starts, Tensor lengths, int window) "
      "-> (Tensor, Tensor, Tensor)");
  m.def(
      "crop_and_pool_backward(Tensor grad_crops, Tensor grad_pooled, Tensor places, "
      "Tensor starts, Tensor lengths, int steps) -> Tensor");
  m.def(
      "clustering_loss(Tensor x, Tensor centers, Tensor memberships, Tensor? mean, Tensor? axes, "
      "float floor, float limit) -> (Tensor, Tensor)");
}
FUZZYEXT_IMPLEMENT(implement)

}  // namespace fuzzyext
