#include "runtime.h"

#include <algorithm>
#include <atomic>
#include <stdexcept>

namespace fuzzyext {
namespace {

std::atomic<int>& chosen() {
  static std::atomic<int> index{static_cast<int>(instruction_sets().size()) - 1};
  return index;
}

}  // namespace

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names{"baseline"};
#ifdef FUZZYEXT_X86
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return names;
  names.push_back("avx2");
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) {
    names.push_back("avx512");
  }
#endif
  return names;
}

Target cpu_target() { return static_cast<Target>(chosen().load()); }

std::string instruction_set() { return instruction_sets()[chosen()]; }

void set_instruction_set(const std::string& name) {
  const auto names = instruction_sets();
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) throw std::invalid_argument("this machine cannot run " + name);
  chosen() = static_cast<int>(found - names.begin());
}

}  // namespace fuzzyext
