// The small parts of FCACC's step, from step.h. Each is one launch, in which a block owns a series.
#include "../step.h"
#include "device.h"

namespace fuzzyext {
namespace {

struct Block {
  template <class Body>
  __device__ void for_each(int64_t begin, int64_t end, const Body& body) const {
    for (int64_t i = begin + threadIdx.x; i < end; i += blockDim.x) body(i);
  }

  __device__ float sum(float x) const { return cuda::block_sum(x); }

  // A warp owns a feature, and its lanes share the steps.
  __device__ void pool(const float* rows, int64_t count, int64_t width, float* peaks,
                       int32_t* places) const {
    for (int64_t d = cuda::warp_index(); d < width; d += blockDim.x / cuda::kWarp) {
      float own = -INFINITY;
      int32_t place = -1;
      for (int32_t t = cuda::lane_index(); t < count; t += cuda::kWarp) {
        const float x = rows[t * width + d];
        if (x > own || x != x) own = x, place = t;
      }
      const float peak = cuda::warp_reduce(own, [](float a, float b) { return peak_of(a, b); });
      place = cuda::warp_min(own == peak || own != own ? place : INT32_MAX);
      if (cuda::lane_index() == 0) peaks[d] = peak, places[d] = place;
    }
  }
};

template <int Threads, class Args, class... More>
__global__ void __launch_bounds__(Threads) series_kernel(Args a, More... more) {
  a(blockIdx.x, Block{}, more...);
}

template <int Threads, class Args, class... More>
void each_series(const Args& a, Context& context, int64_t count, More... more) {
  void (*kernel)(Args, More...) = series_kernel<Threads, Args, More...>;
  cuda::launch(context, kernel, cuda::blocks_for(count, 1), Threads, 0, a, more...);
}

void draw(const DrawViews& a, Context& context) { each_series<256>(a, context, a.series()); }

template <class Args>
void crop(const Args& a, Context& context) {
  each_series<1024>(a, context, a.series);
}

void cluster(const ClusteringLoss& a, Context& context) {
  each_series<64>(a, context, a.batch, context.scratch<float>(2 * a.batch * a.features));
}

}  // namespace

FUZZYEXT_KERNEL(DrawViews, draw)
FUZZYEXT_KERNEL(CropAndPool, crop)
FUZZYEXT_KERNEL(CropAndPoolBackward, crop)
FUZZYEXT_KERNEL(ClusteringLoss, cluster)

}  // namespace fuzzyext
