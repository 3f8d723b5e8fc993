#include "../fcm.h"

#include <cmath>
#include <tuple>

#include "tensor.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace fuzzyext {
namespace {

using Optional = std::optional<Tensor>;

Tensor converted(const Tensor& tensor, ScalarType dtype) {
  return tensor.scalar_type() == dtype ? tensor : torch::stable::to(tensor, dtype);
}

Shape joined(Shape batch, const Shape& tail) {
  batch.insert(batch.end(), tail.begin(), tail.end());
  return batch;
}

int64_t product(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  return count;
}

// Faulting in a large output 4 KB at a time takes longer than computing it.
void ask_for_huge_pages([[maybe_unused]] const Tensor& tensor) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kPage = 1 << 21;
  const uintptr_t bytes = tensor.numel() * tensor.element_size();
  if (bytes < 2 * kPage || !tensor.is_cpu()) return;
  const auto start = reinterpret_cast<uintptr_t>(tensor.data_ptr());
  const uintptr_t first = round_up(start, kPage), end = (start + bytes) / kPage * kPage;
  madvise(reinterpret_cast<void*>(first), end - first, MADV_HUGEPAGE);  // a refusal does no harm
#endif
}

// The checked arguments of one call, contiguous and in the dtype that the kernels compute in.
class Call {
 public:
  Call(const Tensor& x, const Optional& centers, const Optional& memberships, double m,
       const Optional& sample_weight)
      : m_(m), dtype_(x.scalar_type()) {
    require(m >= 1 && std::isfinite(m), "m must be a finite number of at least 1, not ", m);
    require(dtype_ == ScalarType::Float || dtype_ == ScalarType::Double ||
                dtype_ == ScalarType::Half || dtype_ == ScalarType::BFloat16,
            "x must have a floating-point dtype, not ", dtype_);
    require(x.dim() >= 2, "x must have shape [..., N, D], not ", shape_of(x));
    rows = x.size(x.dim() - 2);
    features = x.size(x.dim() - 1);
    const Tensor& sized = memberships ? *memberships : *centers;
    require(sized.dim() >= 2,
            memberships ? "memberships must have shape [..., N, K], not "
                        : "centers must have shape [..., K, D], not ",
            shape_of(sized));
    clusters = sized.size(sized.dim() - (memberships ? 1 : 2));
    require(clusters >= 1 && clusters <= kMostClusters, "the number of clusters must be from 1 to ",
            kMostClusters, ", not ", clusters);

    // Weights near K^-m would underflow in float32.
    const bool wide = dtype_ == ScalarType::Double || m * std::log(clusters) > 50;
    compute = wide ? ScalarType::Double : ScalarType::Float;
    x_ = admit(x, "x", dtype_, {rows, features}, x);
    if (centers) centers_ = admit(*centers, "centers", dtype_, {clusters, features}, x);
    if (memberships) memberships_ = admit(*memberships, "memberships", dtype_, {rows, clusters}, x);
    if (sample_weight) {
      weight_ = admit(*sample_weight, "sample_weight", sample_weight->scalar_type(), {rows}, x);
    }
    for (Operand* operand : {&x_, &centers_, &memberships_, &weight_}) broadcast(*operand);
  }

  int64_t rows, clusters, features;
  ScalarType compute;

  // An output with `tail` as its shape in each problem.
  Tensor output(const Shape& tail, std::optional<ScalarType> dtype = {}) const {
    const Tensor tensor = empty(*x_.tensor, joined(batch_, tail), dtype);
    ask_for_huge_pages(tensor);
    return tensor;
  }
  Optional output_if(bool wanted, const Shape& tail) const {
    return wanted ? Optional(output(tail)) : std::nullopt;
  }

  // A further input that has the whole batch shape.
  Tensor input(const Tensor& tensor, const char* name, const Shape& tail) const {
    return checked(converted(tensor, compute), name, compute, joined(batch_, tail), *x_.tensor);
  }

  Tensor result(const Tensor& tensor) const { return converted(tensor, dtype_); }
  Tensor result(const Optional& tensor) const {
    return tensor ? result(*tensor) : empty(*x_.tensor, {0}, dtype_);
  }

  // Launches the kernel for describe(FcmInput<T>).
  template <class Describe>
  void run(const Describe& describe) const {
    if (product(batch_) == 0) return;
    if (compute == ScalarType::Double) return launch(describe(input<double>()), *x_.tensor);
    launch(describe(input<float>()), *x_.tensor);
  }

 private:
  struct Operand {
    Optional tensor;
    Shape batch, tail;
  };

  // Checks an argument of shape [..., tail], and widens the batch shape to cover it.
  Operand admit(const Tensor& tensor, const char* name, ScalarType dtype, const Shape& tail,
                const Tensor& x) {
    Shape batch = shape_of(tensor);
    batch.resize(batch.size() > tail.size() ? batch.size() - tail.size() : 0);
    const Tensor contiguous = checked(tensor, name, dtype, joined(batch, tail), x);
    if (batch.size() > batch_.size())
      batch_.insert(batch_.begin(), batch.size() - batch_.size(), 1);
    for (size_t i = 0; i < batch.size(); ++i) {
      int64_t& size = batch_[batch_.size() - batch.size() + i];
      require(batch[i] == size || batch[i] == 1 || size == 1, name, " has batch shape ", batch,
              ", which does not broadcast with ", batch_);
      if (size == 1) size = batch[i];
    }
    return {converted(contiguous, compute), batch, tail};
  }

  // The kernels take an array for each problem or one for all. Anything between is copied out.
  void broadcast(Operand& operand) const {
    if (product(operand.batch) == 1 || product(operand.batch) == product(batch_)) return;
    Tensor whole = output(operand.tail);
    torch::stable::copy_(whole, *operand.tensor);
    operand = {whole, batch_, operand.tail};
  }

  template <class T>
  FcmInput<T> input() const {
    const auto view = [](const Operand& a) {
      return PerProblem<T>{data<T>(a.tensor), product(a.batch) == 1 ? 0 : product(a.tail)};
    };
    return {product(batch_), rows,           clusters,           features,     m_,
            view(x_),        view(centers_), view(memberships_), view(weight_)};
  }

  double m_;
  ScalarType dtype_;
  Shape batch_;
  Operand x_, centers_, memberships_, weight_;
};

Tensor per_cluster(const Call& call, bool stop_at_distances) {
  const Tensor out = call.output({call.rows, call.clusters});
  call.run([&]<class T>(const FcmInput<T>& in) {
    return FcmMemberships<T>{in, stop_at_distances, data<T>(out)};
  });
  return out;
}

// Half precision would overflow, so its distances stay in float32.
Tensor fcm_distances(Tensor x, Tensor centers) {
  return per_cluster(Call(x, centers, {}, 1, {}), true);
}

Tensor fcm_memberships(Tensor x, Tensor centers, double m) {
  const Call call(x, centers, {}, m, {});
  return call.result(per_cluster(call, false));
}

std::tuple<Tensor, Tensor> fcm_memberships_backward(Tensor grad, Tensor x, Tensor centers, double m,
                                                    bool for_x, bool for_centers) {
  const Call call(x, centers, {}, m, {});
  grad = call.input(grad, "grad", {call.rows, call.clusters});
  const Optional grad_x = call.output_if(for_x, {call.rows, call.features});
  const Optional grad_centers = call.output_if(for_centers, {call.clusters, call.features});
  if (for_x || for_centers) {
    call.run([&]<class T>(const FcmInput<T>& in) {
      return FcmMembershipsBackward<T>{in, data<T>(grad), data<T>(grad_x), data<T>(grad_centers)};
    });
  }
  return {call.result(grad_x), call.result(grad_centers)};
}

std::tuple<Tensor, Tensor, Tensor> fcm_sums(Tensor x, Tensor centers, double m, Optional weight) {
  const Call call(x, centers, {}, m, weight);
  const Tensor sums = call.output({call.clusters, call.features}, ScalarType::Double);
  const Tensor totals = call.output({call.clusters}, ScalarType::Double);
  const Tensor objective = call.output({}, ScalarType::Double);
  call.run([&]<class T>(const FcmInput<T>& in) {
    return FcmSums<T>{in, data<double>(sums), data<double>(totals), data<double>(objective)};
  });
  return {sums, totals, objective};
}

std::tuple<Tensor, Tensor> fcm_step(Tensor x, Tensor centers, double m, Optional weight) {
  const Call call(x, centers, {}, m, weight);
  const Tensor means = call.output({call.clusters, call.features}), objective = call.output({});
  call.run([&]<class T>(const FcmInput<T>& in) {
    return FcmSums<T>{in, nullptr, nullptr, nullptr, data<T>(means), data<T>(objective)};
  });
  const bool wide = x.scalar_type() == ScalarType::Double;
  return {call.result(means), wide ? objective : converted(objective, ScalarType::Float)};
}

// Beside the centres, the float64 sums and totals that the backward pass starts from.
std::tuple<Tensor, Tensor, Tensor> fcm_centers(Tensor x, Tensor memberships, double m,
                                               Optional weight) {
  const Call call(x, {}, memberships, m, weight);
  const Tensor means = call.output({call.clusters, call.features});
  const Tensor sums = call.output({call.clusters, call.features}, ScalarType::Double);
  const Tensor totals = call.output({call.clusters}, ScalarType::Double);
  call.run([&]<class T>(const FcmInput<T>& in) {
    return FcmSums<T>{in, data<double>(sums), data<double>(totals), nullptr, data<T>(means)};
  });
  return {call.result(means), sums, totals};
}

std::tuple<Tensor, Tensor, Tensor> fcm_centers_backward(Tensor pull, Tensor offset, Tensor centers,
                                                        Tensor x, Tensor memberships, double m,
                                                        Optional weight, bool for_x,
                                                        bool for_memberships, bool for_weight) {
  const Call call(x, centers, memberships, m, weight);
  pull = call.input(pull, "pull", {call.clusters, call.features});
  offset = call.input(offset, "offset", {call.clusters});
  const Optional grad_x = call.output_if(for_x, {call.rows, call.features});
  const Optional grad_memberships = call.output_if(for_memberships, {call.rows, call.clusters});
  const Optional grad_weight = call.output_if(for_weight, {call.rows});
  call.run([&]<class T>(const FcmInput<T>& in) {
    return FcmCentersBackward<T>{in,
                                 data<T>(pull),
                                 data<T>(offset),
                                 data<T>(grad_x),
                                 data<T>(grad_memberships),
                                 data<T>(grad_weight)};
  });
  return {call.result(grad_x), call.result(grad_memberships), call.result(grad_weight)};
}

void implement(Library& m) {
  m.impl("fcm_distances", TORCH_BOX(&fcm_distances));
  m.impl("fcm_memberships", TORCH_BOX(&fcm_memberships));
  m.impl("fcm_memberships_backward", TORCH_BOX(&fcm_memberships_backward));
  m.impl("fcm_sums", TORCH_BOX(&fcm_sums));
  m.impl("fcm_step", TORCH_BOX(&fcm_step));
  m.impl("fcm_centers", TORCH_BOX(&fcm_centers));
  m.impl("fcm_centers_backward", TORCH_BOX(&fcm_centers_backward));
}

}  // namespace

// A backward op gives a gradient for each problem, and an empty tensor for one not asked for.
STABLE_TORCH_LIBRARY_FRAGMENT(fuzzyext, m) {
  m.def("fcm_distances(Tensor x, Tensor centers) -> Tensor");
  m.def("fcm_memberships(Tensor x, Tensor centers, float m) -> Tensor");
  m.def(
      "fcm_memberships_backward(Tensor grad, Tensor x, Tensor centers, float m, bool for_x, bool "
      "for_centers) -> (Tensor, Tensor)");
  m.def(
      "fcm_sums(Tensor x, Tensor centers, float m, Tensor? sample_weight=None) -> (Tensor, Tensor, "
      "Tensor)");
  m.def(
      "fcm_step(Tensor x, Tensor centers, float m, Tensor? sample_weight=None) -> (Tensor, "
      "Tensor)");
  m.def(
      "fcm_centers(Tensor x, Tensor memberships, float m, Tensor? sample_weight=None) -> (Tensor, "
      "Tensor, Tensor)");
  m.def(
      "fcm_centers_backward(Tensor pull, Tensor offset, Tensor centers, Tensor x, Tensor "
      "memberships, float m, Tensor? sample_weight, bool for_x, bool for_memberships, bool "
      "for_weight) -> (Tensor, Tensor, Tensor)");
}
FUZZYEXT_IMPLEMENT(implement)

}  // namespace fuzzyext
