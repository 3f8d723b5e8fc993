// fuzzyext._C. Importing it loads the library, which registers the ops with torch.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "runtime.h"

PYBIND11_MODULE(_C, module) {
  module.attr("compiler") = FUZZYEXT_COMPILER;
  module.attr("cuda_version") = FUZZYEXT_CUDA_VERSION;
  module.attr("cuda_architectures") = FUZZYEXT_CUDA_ARCHITECTURES;
  module.def("instruction_sets", &fuzzyext::instruction_sets);
  module.def("instruction_set", &fuzzyext::instruction_set);
  module.def("set_instruction_set", &fuzzyext::set_instruction_set);
}
