// What the library was built with, and which CPU kernels it uses.
#pragma once

#include <string>
#include <vector>

#include "kernel.h"

#define FUZZYEXT_EXPORT __attribute__((visibility("default")))

namespace fuzzyext {

Target cpu_target();

// The instruction sets that this machine can run, narrowest first. The last is the default.
FUZZYEXT_EXPORT std::vector<std::string> instruction_sets();
FUZZYEXT_EXPORT std::string instruction_set();
FUZZYEXT_EXPORT void set_instruction_set(const std::string& name);

}  // namespace fuzzyext
