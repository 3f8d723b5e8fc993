// The hierarchical contrastive loss and its gradient. Each launch covers all levels, series and
// views. Lengths, labels and the seed are read on the device, and blocks with nothing to do exit,
// so the whole replays in a CUDA graph. Every sum has a fixed order.
#include "loss/instance.h"
#include "loss/time.h"

namespace fuzzyext::cuda {
namespace {

template <class T>
void contrastive_loss(const ContrastiveLoss<T>& args, Context& context) {
  const Pyramid<T> p(args, context);
  const InstanceTerm<T> instance(p, context);
  const TimeTerm<T> time(p, context);
  const int64_t parts = p.all_steps + time.blocks;
  double* losses = context.scratch<double>(parts);

  launch(context, pool<T>, p.slices() + 1, kPoolThreads, 0, p);
  launch(context, instance_losses<T>, instance.blocks, kTileThreads, instance.shared_bytes,
         instance, losses);
  launch(context, time_losses<T>, time.blocks, kTileThreads, sizeof(TimeShared<T>), time,
         losses + p.all_steps);
  if (p.gradients) {
    launch(context, time_gradients<T>, time.blocks, kTileThreads, sizeof(TimeShared<T>), time);
  }
  launch(context, unpool<T>, (p.gradients ? p.slices() : 0) + 1, kPoolThreads, 0, p, losses, parts);
}

}  // namespace
}  // namespace fuzzyext::cuda

namespace fuzzyext {

FUZZYEXT_KERNEL(ContrastiveLoss<float>, cuda::contrastive_loss)
FUZZYEXT_KERNEL(ContrastiveLoss<double>, cuda::contrastive_loss)

}  // namespace fuzzyext
