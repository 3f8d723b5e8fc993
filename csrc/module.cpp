// fuzzyext._C. Importing it loads the library, which registers the ops with torch.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "runtime.h"
#include "threads/team.h"

namespace {

// Returns task(i) for each i < count, and raises the first error.
pybind11::list run_serial_tasks(int64_t count, const pybind11::function& task) {
  pybind11::list results(count);
  std::exception_ptr error;
  {
    const pybind11::gil_scoped_release release;
    fuzzyext::run_serial_tasks(count, [&](int64_t i) {
      const pybind11::gil_scoped_acquire acquire;
      try {
        results[i] = task(i);
      } catch (...) {
        results[i] = pybind11::none();
        if (!error) error = std::current_exception();
      }
    });
  }
  if (error) std::rethrow_exception(error);
  return results;
}

}  // namespace

PYBIND11_MODULE(_C, module) {
  module.attr("compiler") = FUZZYEXT_COMPILER;
  module.attr("cuda_version") = FUZZYEXT_CUDA_VERSION;
  module.attr("cuda_architectures") = FUZZYEXT_CUDA_ARCHITECTURES;
  module.def("instruction_sets", &fuzzyext::instruction_sets);
  module.def("instruction_set", &fuzzyext::instruction_set);
  module.def("set_instruction_set", &fuzzyext::set_instruction_set);
  module.def("enter_team", &fuzzyext::enter_team);
  module.def("leave_team", &fuzzyext::leave_team);
  module.def("confined_cpus", &fuzzyext::confined_cpus);
  module.def("run_serial_tasks", &run_serial_tasks);
}
