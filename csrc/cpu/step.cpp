// The small parts of FCACC's step, from step.h. A task takes one series.
#include "../step.h"

#include "simd.h"

namespace fuzzyext {
namespace {

struct Thread {
  template <class Body>
  FUZZYEXT_INLINE void for_each(int64_t begin, int64_t end, const Body& body) const {
    for (int64_t i = begin; i < end; ++i) body(i);
  }

  float sum(float x) const { return x; }

  void pool(const float* rows, int64_t count, int64_t width, float* peaks, int32_t* places) const {
    for_vectors<float>(width, [&](int64_t d, auto read) {
      Vec<float> peak = splat(-INFINITY);
      Vec<int32_t> place = splat<int32_t>(-1);
      for (int32_t t = 0; t < count; ++t) {
        const Vec<float> x = read(rows + t * width + d);
        const auto wins = (x > peak) | (x != x);
        peak = wins ? x : peak;
        place = wins ? splat(t) : place;
      }
      store(peaks + d, peak, lanes_left<float>(width - d));
      store(places + d, place, lanes_left<float>(width - d));
    });
  }
};

template <class Args, class... More>
void each_series(const Args& a, Context& context, int64_t count, More... more) {
  context.parallel_for(count, [&](int64_t s, int) { a(s, Thread{}, more...); });
}

void draw(const DrawViews& a, Context& context) { each_series(a, context, a.series()); }

template <class Args>
void crop(const Args& a, Context& context) {
  each_series(a, context, a.series);
}

void cluster(const ClusteringLoss& a, Context& context) {
  each_series(a, context, a.batch, context.scratch<float>(2 * a.batch * a.features));
}

}  // namespace

FUZZYEXT_KERNEL(DrawViews, draw)
FUZZYEXT_KERNEL(CropAndPool, crop)
FUZZYEXT_KERNEL(CropAndPoolBackward, crop)
FUZZYEXT_KERNEL(ClusteringLoss, cluster)

}  // namespace fuzzyext
