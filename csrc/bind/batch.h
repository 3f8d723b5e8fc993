// Checks a batch of series [B, L, D] with its labels, lengths and seed.
#pragma once

#include "../mixing.h"
#include "tensor.h"

namespace fuzzyext {

class CheckedBatch {
 public:
  CheckedBatch(const Tensor& z, const char* name, const std::optional<Tensor>& labels,
               const std::optional<Tensor>& lengths, const std::optional<Tensor>& seed)
      : like_(z), shape_(shape_of(z)) {
    require(shape_.size() == 3, name, " must have shape [B, L, D], not ", shape_);
    require(z.scalar_type() == ScalarType::Float || z.scalar_type() == ScalarType::Double, name,
            " must have a floating-point dtype, not ", z.scalar_type());
    for (const int64_t size : shape_) {
      require(size < 1 << 30, name, " has shape ", shape_, ", but each size must be below 2^30");
    }
    if (labels) labels_ = checked(*labels, "labels", ScalarType::Long, {shape_[0]}, z);
    if (lengths) lengths_ = checked(*lengths, "lengths", ScalarType::Long, {shape_[0]}, z);
    if (seed) seed_ = checked(*seed, "seed", ScalarType::Long, {}, z);
  }

  const Shape& shape() const { return shape_; }

  // Checks that a view is like the first, and returns it contiguous.
  Tensor view(const Tensor& z, const char* name) const {
    return checked(z, name, like_.scalar_type(), shape_, like_);
  }

  Batch batch() const {
    return {static_cast<int32_t>(shape_[0]), static_cast<int32_t>(shape_[1]),
            static_cast<int32_t>(shape_[2]), data<int64_t>(labels_),
            data<int64_t>(lengths_),         data<int64_t>(seed_)};
  }

 private:
  const Tensor& like_;
  const Shape shape_;
  std::optional<Tensor> labels_, lengths_, seed_;
};

}  // namespace fuzzyext
