// Memberships or squared distances [P, N, K], a tile of rows at a time.
#include "fcm_plan.h"

namespace fuzzyext {
namespace {

template <class T>
void memberships(const FcmMemberships<T>& a, Context& context) {
  const FcmInput<T>& in = a.in;
  const Fuzzifier<T> shared_fuzzifier(in);
  const auto carve = [&](auto& memory) {
    return std::pair{memory.columns(in.features), memory.columns(in.clusters)};
  };
  Plan<T>(in, context, /*share_tiles=*/true).run(carve, [&](const Task& task, auto buffers) {
    const auto [x, values] = buffers;
    const Fuzzifier<T> fuzzifier = shared_fuzzifier;  // a copy that the stores cannot alias
    for (int64_t first = task.first_row; first < task.end_row; first += kRows) {
      x.read(in.x[task.first_problem] + first * in.features, in.rows - first, in.features);
      Prefetcher ahead(in, task.first_problem, first);
      for (int64_t problem = task.first_problem; problem < task.end_problem; ++problem) {
        distances(in, problem, x, values, std::exchange(ahead, {}));
        if (!a.stop_at_distances) {
          for (int v = 0; v < kRowVectors<T>; ++v) fuzzifier.memberships(values.lanes(v));
        }
        T* out = a.out + (problem * in.rows + first) * in.clusters;
        values.write(out, in.rows - first, in.clusters);
      }
    }
  });
}

}  // namespace

FUZZYEXT_KERNEL(FcmMemberships<float>, memberships)
FUZZYEXT_KERNEL(FcmMemberships<double>, memberships)

}  // namespace fuzzyext
