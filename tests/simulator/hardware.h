// The host's version of csrc/cuda/hardware.h. It checks logic, not speed or the hardware.
#pragma once

#include <cstring>
#include <stdexcept>

#include "builtins.h"
#include "fibres.h"
#include "wmma.h"

namespace fuzzyext::cuda {

using simulator::capability;
using simulator::max_shared_bytes;
using simulator::multiprocessors;

inline void fill_bytes(void*, void* data, int value, size_t bytes) {
  if (!simulator::dry_run(0)) std::memset(data, value, bytes);
}

inline void copy_bytes(void*, void* to, const void* from, size_t bytes) {
  if (!simulator::dry_run(0)) std::memcpy(to, from, bytes);
}

template <class... Parameters>
void start_kernel(void*, void (*kernel)(Parameters...), dim3 blocks, dim3 threads,
                  size_t shared_bytes, Parameters... arguments) {
  static_assert((sizeof(Parameters) + ... + 0) <= 4096, "kernel arguments take at most 4 KB");
  simulator::run_grid(blocks, threads, shared_bytes, [&] { kernel(arguments...); });
}

template <class T>
T* dynamic_shared() {
  return static_cast<T*>(simulator::dynamic_shared());
}

}  // namespace fuzzyext::cuda
