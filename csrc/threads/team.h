// Keeps a thread's OpenMP team fast on a machine that other programs use too.
//
// A parallel region ends when its last thread does, and one that has lost its CPU holds up the
// others for a whole time slice. Fewer threads would cure that, but torch's sums depend on their
// number. So the team keeps its size. While its threads have to queue for CPUs, it is confined to
// those that are free, or to one, and its threads sleep at barriers instead of spinning. They then
// hand a CPU straight to each other.
//
// This needs Linux and GNU OpenMP, as in torch's own builds. Elsewhere it does nothing.
#pragma once

#include <functional>

#include "../runtime.h"

namespace fuzzyext {

// Watches the calling thread's team, and limits it to `threads`, until leave_team(). No nesting.
FUZZYEXT_EXPORT void enter_team(int threads);
FUZZYEXT_EXPORT void leave_team();

// The number of CPUs to which the calling thread's team is confined, or 0.
FUZZYEXT_EXPORT int confined_cpus();

// Calls body(task, worker) for each task, as Context::parallel_for describes.
void run_tasks(int64_t tasks, const std::function<void(int64_t, int)>& body);

// The same for tasks that call torch, which runs each on one thread.
FUZZYEXT_EXPORT void run_serial_tasks(int64_t tasks, const std::function<void(int64_t)>& body);

}  // namespace fuzzyext
