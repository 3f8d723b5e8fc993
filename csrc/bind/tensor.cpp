#include "tensor.h"

#include <dlfcn.h>

#include "../threads/team.h"

namespace fuzzyext {

Tensor checked(const Tensor& tensor, const char* name, ScalarType dtype, const Shape& shape,
               const Tensor& like) {
  require(tensor.scalar_type() == dtype, name, " must have dtype ", dtype, ", not ",
          tensor.scalar_type());
  require(shape_of(tensor) == shape, name, " must have shape ", shape, ", not ", shape_of(tensor));
  require(tensor.is_cuda() == like.is_cuda() &&
              (!like.is_cuda() || tensor.get_device_index() == like.get_device_index()),
          name, " must be on the same device as the other arguments");
  return tensor.is_contiguous() ? tensor : torch::stable::contiguous(tensor);
}

Tensor empty(const Tensor& like, const Shape& shape, std::optional<ScalarType> dtype) {
  return torch::stable::new_empty(like, shape, dtype);
}

TorchContext::TorchContext(const Tensor& like) : like_(like) {
  if (like.is_cuda()) guard_.emplace(like.get_device_index());
}

int TorchContext::threads() const { return static_cast<int>(torch::stable::get_num_threads()); }

// Looked up at run time, so that one binary also loads beside a CPU-only torch.
void* TorchContext::stream() const {
  if (!like_.is_cuda()) return nullptr;
  static const auto current_stream = [] {
    void* library = dlopen("libtorch_cuda.so", RTLD_LAZY | RTLD_NOLOAD);
    return reinterpret_cast<int32_t (*)(int32_t, void**)>(
        library ? dlsym(library, "aoti_torch_get_current_cuda_stream") : nullptr);
  }();
  void* stream = nullptr;
  if (!current_stream || current_stream(like_.get_device_index(), &stream) != 0) {
    throw std::runtime_error("fuzzyext could not get torch's current CUDA stream");
  }
  return stream;
}

void* TorchContext::allocate(int64_t bytes) {
  buffers_.push_back(empty(like_, {bytes}, ScalarType::Byte));
  return buffers_.back().data_ptr();
}

void TorchContext::run(int64_t tasks, const void* closure, Task task) {
  run_tasks(tasks, [=](int64_t index, int worker) { task(closure, index, worker); });
}

}  // namespace fuzzyext
