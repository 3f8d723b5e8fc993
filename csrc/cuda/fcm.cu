// The fuzzy c-means kernels. A block works on tiles of rows, as fcm_tile.h describes.
//
// Sums over rows go to a float64 partial that one block owns, and a second kernel adds the
// partials in a fixed order. Nothing is atomic, so results repeat bit for bit on one card.
#include "fcm_tile.h"

namespace fuzzyext {
namespace {

template <class T>
__global__ void __launch_bounds__(kRows)
    memberships_kernel(const FcmMemberships<T> a, const Plan<T> plan,
                       const Fuzzifier<T> fuzzifier) {
  for_each_tile(a.in, plan, [&](Tile<T>& tile, double*, bool) {
    tile.measure();
    tile.each_row([&] {
      if (!a.stop_at_distances) fuzzifier.memberships(tile.row());
    });
    tile.write(a.out);
  });
}

template <class T>
__global__ void __launch_bounds__(kRows, 16 / sizeof(T))
    sums_kernel(const FcmInput<T> in, const Plan<T> plan, const Fuzzifier<T> fuzzifier,
                const T* shifts) {
  double objective = 0;
  for_each_tile(in, plan, [&](Tile<T>& tile, double* partial, bool fresh) {
    if (in.memberships.data) {
      tile.each_row([&] {
        const T weight = tile.sample_weight();
        const Row<const T> memberships = tile.memberships();
        for (int64_t k = 0; k < in.clusters; ++k) {
          tile.row()[k] = fuzzifier.weight(memberships[k], weight);
        }
      });
    } else {
      tile.measure();
      tile.each_row([&] { objective += fuzzifier.weights(tile.row(), tile.sample_weight()); });
    }
    tile.template accumulate<false>(shifts + tile.problem * in.features, partial, fresh);
    if (tile.first + plan.parts * kRows < in.rows) return;
    objective = cuda::block_sum(objective);  // that was the task's last tile
    if (threadIdx.x == 0) partial[partial_size(in) - 1] = objective;
    objective = 0;
  });
}

template <class T>
__global__ void __launch_bounds__(kRows)
    memberships_backward_kernel(const FcmMembershipsBackward<T> a, const Plan<T> plan,
                                const Fuzzifier<T> fuzzifier) {
  for_each_tile(a.in, plan, [&](Tile<T>& tile, double* partial, bool fresh) {
    const T* centers = a.in.centers[tile.problem];
    tile.measure();
    tile.each_row([&] {
      fuzzifier.slopes(tile.row(), Row<const T>{a.grad + tile.row_index() * a.in.clusters, 1});
    });
    if (a.grad_x) tile.spread(centers, a.grad_x, [](T x, T center) { return x - center; });
    if (partial) tile.template accumulate<true>(centers, partial, fresh);
  });
}

template <class T>
__global__ void __launch_bounds__(kRows)
    centers_backward_kernel(const FcmCentersBackward<T> a, const Plan<T> plan,
                            const Fuzzifier<T> fuzzifier) {
  const int64_t clusters = a.in.clusters;
  for_each_tile(a.in, plan, [&](Tile<T>& tile, double*, bool) {
    const T* pull = a.pull + tile.problem * clusters * a.in.features;
    if (a.grad_memberships || a.grad_sample_weight) tile.template measure<true>(pull);
    tile.each_row([&] {
      T* out = a.grad_memberships ? a.grad_memberships + tile.row_index() * clusters : nullptr;
      const T grad_weight =
          fuzzifier.pull_back(tile.row(), a.offset + tile.problem * clusters, tile.memberships(),
                              tile.sample_weight(), Row<T>{out, 1});
      if (a.grad_sample_weight) a.grad_sample_weight[tile.row_index()] = grad_weight;
    });
    if (a.grad_x) tile.spread(pull, a.grad_x, [](T, T point) { return point; });
  });
}

template <class T>
struct Dereference {
  FUZZYEXT_SHARED T operator()(const T* from) const { return *from; }
};

template <class T>
__global__ void shifts_kernel(const FcmInput<T> in, T* shifts) {
  const int64_t i = cuda::thread_index();
  if (i >= in.problems * in.features) return;
  shifts[i] = shift_of<T>(in, i / in.features, i % in.features, Dereference<T>{});
}

// One slot of one problem's partials, shared by 2^bits neighbouring lanes.
template <class T>
class Slot {
 public:
  static int bits_for(const Plan<T>& plan) {
    return plan.parts >= 64 ? 5 : plan.parts >= 8 ? 2 : 0;
  }

  __device__ Slot(const FcmInput<T>& in, const Plan<T>& plan, int bits)
      : size_(partial_size(in)), plan_(plan), lanes_(1 << bits) {
    const int64_t item = cuda::thread_index() >> bits;
    const bool exists = item < in.problems * size_;  // the rest still take part in the shuffles
    problem = exists ? item / size_ : 0;
    index = exists ? item % size_ : 0;
    writes = exists && threadIdx.x % lanes_ == 0;
  }

  __device__ double sum(int64_t slot) const {
    const double* from = plan_.partials + problem * plan_.parts * size_ + slot;
    double sum = 0;
    for (int64_t part = threadIdx.x % lanes_; part < plan_.parts; part += lanes_) {
      sum += from[part * size_];
    }
    for (int bit = 1; bit < lanes_; bit *= 2) sum += cuda::shuffle_xor(sum, bit);
    return sum;
  }

  int64_t problem, index;
  bool writes;

 private:
  const int64_t size_;
  const Plan<T>& plan_;
  const int lanes_;
};

template <class T>
__global__ void write_sums_kernel(const FcmSums<T> a, const Plan<T> plan, int bits,
                                  const T* shifts) {
  const Slot<T> slot(a.in, plan, bits);
  const int64_t features = a.in.features, totals = a.in.clusters * features;
  const bool coordinate = slot.index < totals;
  const double sum = slot.sum(slot.index);
  const double total = slot.sum(totals + (coordinate ? slot.index / features : 0));
  if (!slot.writes) return;
  if (coordinate) {
    const T shift = shifts[slot.problem * features + slot.index % features];
    write_sum(a, slot.problem, slot.index, sum, total, shift);
  } else if (slot.index == totals + a.in.clusters) {
    write_objective(a, slot.problem, sum);
  } else if (a.totals) {
    a.totals[slot.problem * a.in.clusters + slot.index - totals] = sum;
  }
}

template <class T>
__global__ void write_gradient_kernel(const FcmMembershipsBackward<T> a, const Plan<T> plan,
                                      int bits) {
  const Slot<T> slot(a.in, plan, bits);
  const int64_t size = a.in.clusters * a.in.features;
  const double sum = slot.sum(slot.index < size ? slot.index : 0);
  if (!slot.writes || slot.index >= size) return;
  a.grad_centers[slot.problem * size + slot.index] = static_cast<T>(-sum);
}

template <class T, class Kernel, class Args, class... More>
void launch_on_tiles(Context& context, Kernel kernel, const Args& a, const FcmInput<T>& in,
                     const Plan<T>& plan, More... more) {
  cuda::launch(context, kernel, plan.blocks, kRows, plan.shared_bytes, a, plan, Fuzzifier<T>(in),
               more...);
}

template <class T, class Kernel, class Args, class... More>
void launch_on_slots(Context& context, Kernel kernel, const Args& a, const Plan<T>& plan,
                     More... more) {
  const int bits = Slot<T>::bits_for(plan);
  const unsigned blocks = cuda::blocks_for(a.in.problems * partial_size(a.in) << bits, kRows);
  cuda::launch(context, kernel, blocks, kRows, 0, a, plan, bits, more...);
}

template <class T>
void memberships(const FcmMemberships<T>& a, Context& context) {
  launch_on_tiles(context, memberships_kernel<T>, a, a.in, Plan<T>(a.in, context, false));
}

template <class T>
void sums(const FcmSums<T>& a, Context& context) {
  const Plan<T> plan(a.in, context, true);
  const int64_t count = a.in.problems * a.in.features;
  T* shifts = context.scratch<T>(count);
  cuda::launch(context, shifts_kernel<T>, cuda::blocks_for(count, kRows), kRows, 0, a.in, shifts);
  launch_on_tiles(context, sums_kernel<T>, a.in, a.in, plan, shifts);
  launch_on_slots(context, write_sums_kernel<T>, a, plan, shifts);
}

template <class T>
void memberships_backward(const FcmMembershipsBackward<T>& a, Context& context) {
  const Plan<T> plan(a.in, context, a.grad_centers != nullptr);
  launch_on_tiles(context, memberships_backward_kernel<T>, a, a.in, plan);
  if (a.grad_centers) launch_on_slots(context, write_gradient_kernel<T>, a, plan);
}

template <class T>
void centers_backward(const FcmCentersBackward<T>& a, Context& context) {
  launch_on_tiles(context, centers_backward_kernel<T>, a, a.in, Plan<T>(a.in, context, false));
}

}  // namespace

FUZZYEXT_KERNEL(FcmMemberships<float>, memberships)
FUZZYEXT_KERNEL(FcmMemberships<double>, memberships)
FUZZYEXT_KERNEL(FcmSums<float>, sums)
FUZZYEXT_KERNEL(FcmSums<double>, sums)
FUZZYEXT_KERNEL(FcmMembershipsBackward<float>, memberships_backward)
FUZZYEXT_KERNEL(FcmMembershipsBackward<double>, memberships_backward)
FUZZYEXT_KERNEL(FcmCentersBackward<float>, centers_backward)
FUZZYEXT_KERNEL(FcmCentersBackward<double>, centers_backward)

}  // namespace fuzzyext
