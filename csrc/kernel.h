// What joins a binding to its kernels. Nothing here depends on torch or on an instruction set.
//
// An op describes one call as a plain struct of pointers and sizes. Each back end defines
// FUZZYEXT_KERNEL(Args, function) for that struct, and the binding calls launch(args, tensor).
#pragma once

#include <cstddef>
#include <cstdint>

#ifdef __CUDACC__
#define FUZZYEXT_SHARED __host__ __device__ __forceinline__
#else
#define FUZZYEXT_SHARED inline __attribute__((always_inline))
#endif

namespace fuzzyext {

// The services of the host program that a kernel may use during one call.
class Context {
 public:
  // Uninitialised memory on the call's device, 64-byte aligned, valid until the call returns.
  // Ask for it outside parallel_for.
  template <class T>
  T* scratch(int64_t count) {
    return static_cast<T*>(allocate(count * static_cast<int64_t>(sizeof(T))));
  }

  // Calls body(task, worker) once for each task in [0, tasks). Idle workers take the next task,
  // so a result must not depend on `worker`, which is below threads() and serves to pick
  // scratch memory. The body must not throw.
  template <class Body>
  void parallel_for(int64_t tasks, const Body& body) {
    run(tasks, &body, [](const void* closure, int64_t task, int worker) {
      (*static_cast<const Body*>(closure))(task, worker);
    });
  }

  virtual int threads() const = 0;
  virtual void* stream() const = 0;  // a cudaStream_t

 protected:
  using Task = void (*)(const void* closure, int64_t task, int worker);
  ~Context() = default;
  virtual void* allocate(int64_t bytes) = 0;
  virtual void run(int64_t tasks, const void* closure, Task task) = 0;
};

enum class Target { baseline, avx2, avx512, cuda };

template <Target target, class Args>
void kernel(const Args& args, Context& context);

// Use at namespace scope in `fuzzyext`. The build defines FUZZYEXT_TARGET for each back end.
#define FUZZYEXT_KERNEL(Args, ...)                                                 \
  template <>                                                                      \
  void kernel<Target::FUZZYEXT_TARGET, Args>(const Args& args, Context& context) { \
    __VA_ARGS__(args, context);                                                    \
  }

FUZZYEXT_SHARED constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
FUZZYEXT_SHARED constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

}  // namespace fuzzyext
