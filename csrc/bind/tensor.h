// What every binding needs: argument checks, allocation, and the launch of a kernel.
#pragma once

#include <torch/csrc/stable/accelerator.h>
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "../kernel.h"
#include "../runtime.h"

namespace fuzzyext {

using torch::headeronly::ScalarType;
using torch::stable::Tensor;
using Shape = std::vector<int64_t>;

inline Shape shape_of(const Tensor& tensor) {
  const auto sizes = tensor.sizes();
  return Shape(sizes.begin(), sizes.end());
}

inline std::ostream& operator<<(std::ostream& out, const Shape& shape) {
  out << '[';
  for (size_t i = 0; i < shape.size(); ++i) out << (i ? ", " : "") << shape[i];
  return out << ']';
}

// Raises ValueError in Python, with the parts joined as its message.
template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (condition) return;
  std::ostringstream message;
  (message << ... << parts);
  throw std::invalid_argument(message.str());
}

// Checks an argument's dtype, shape and device (that of `like`), and returns it contiguous.
Tensor checked(const Tensor& tensor, const char* name, ScalarType dtype, const Shape& shape,
               const Tensor& like);

// An uninitialised contiguous tensor on the device of `like`, by default of its dtype.
Tensor empty(const Tensor& like, const Shape& shape, std::optional<ScalarType> dtype = {});

template <class T>
T* data(const Tensor& tensor) {
  return static_cast<T*>(tensor.data_ptr());
}

template <class T>
T* data(const std::optional<Tensor>& tensor) {
  return tensor ? data<T>(*tensor) : nullptr;
}

// Makes the device of `like` current for as long as it lives.
class TorchContext final : public Context {
 public:
  explicit TorchContext(const Tensor& like);
  int threads() const override;
  void* stream() const override;

 private:
  void* allocate(int64_t bytes) override;
  void run(int64_t tasks, const void* closure, Task task) override;

  const Tensor& like_;
  std::optional<torch::stable::accelerator::DeviceGuard> guard_;
  std::vector<Tensor> buffers_;
};

// Runs the kernel for `args` on the device of `like`.
template <class Args>
void launch(const Args& args, const Tensor& like) {
  TorchContext context(like);
#ifdef FUZZYEXT_SIMULATE
  kernel<Target::cuda>(args, context);
#else
#ifdef FUZZYEXT_CUDA
  if (like.is_cuda()) return kernel<Target::cuda>(args, context);
#endif
  require(like.is_cpu(), "fuzzyext was built without CUDA kernels: install it again with nvcc ",
          "on PATH, or use CPU tensors");
#ifdef FUZZYEXT_X86
  if (cpu_target() == Target::avx512) return kernel<Target::avx512>(args, context);
  if (cpu_target() == Target::avx2) return kernel<Target::avx2>(args, context);
#endif
  kernel<Target::baseline>(args, context);
#endif
}

// Registers `function(library)`, which holds the m.impl calls, for both devices.
#define FUZZYEXT_IMPLEMENT(function)                           \
  STABLE_TORCH_LIBRARY_IMPL(fuzzyext, CPU, m) { function(m); } \
  STABLE_TORCH_LIBRARY_IMPL(fuzzyext, CUDA, m) { function(m); }

using Library = torch::stable::detail::StableLibrary;

}  // namespace fuzzyext
