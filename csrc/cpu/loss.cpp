// The hierarchical contrastive loss and its gradient, in four parallel passes:
//
//   pool       a task per series and view
//   time       a task per level and series
//   instance   a task per level and run of steps
//   unpool     a task per series and view
//
// Where the groups are few and large, each is split into parts. The split follows from the shapes
// alone and every sum has a fixed order, so the result does not depend on the number of threads.
#include "group.h"
#include "lineup.h"
#include "pyramid.h"

namespace fuzzyext {
namespace {

constexpr int kFewestTasks = 8, kRowsPerTask = 64;

int parts_for(int32_t groups, int32_t size) {
  return size > kWholeGroup ? min(ceil_div(kFewestTasks, groups), ceil_div(size, kWholeGroup)) : 1;
}

int32_t longest_series(const Batch& batch) {
  int32_t longest = 0;
  for (int32_t i = 0; i < batch.series; ++i) longest = max(longest, batch.length(i));
  return longest;
}

template <class T>
class Hierarchy {
  using Set = IntLike<T>;

 public:
  Hierarchy(const ContrastiveLoss<T>& args, int32_t longest, Context& context)
      : args_(args),
        batch_(args.batch),
        context_(context),
        longest_(longest),
        levels_(count_levels(longest)),
        instance_parts_(parts_for(longest, batch_.series)),
        copies_(max(parts_for(batch_.series, longest), instance_parts_)),
        room_(round_up(max(longest, batch_.series), 16)),
        lineup_(batch_, levels_),
        pyramid_(args, levels_, copies_, context),
        step_size_(args.views * batch_.series * pyramid_.features),
        values_per_worker_(2 * step_size_ + GroupLoss<T>::memory_for(room_, pyramid_.features)),
        values_(context.scratch<T>(context.threads() * values_per_worker_)),
        sets_(context.scratch<Set>(context.threads() * 2 * room_)),
        places_(context.scratch<int32_t>(context.threads() * Line::kArrays * room_)) {}

  double run() {
    const int views = args_.views;
    const int64_t sequences = int64_t{batch_.series} * views;
    context_.parallel_for(sequences, [&](int64_t k, int) { pyramid_.pool(k / views, k % views); });
    const double time = time_terms();  // first, since it clears the gradient
    const double instance = instance_terms();
    if (args_.gradients) {
      context_.parallel_for(sequences,
                            [&](int64_t k, int) { pyramid_.unpool(k / views, k % views); });
    }
    return time + instance;
  }

 private:
  struct Task {
    int level, part;
    int32_t index;  // a series, or the first of a run of steps
    double weight, loss = 0;
  };

  struct Workspace {
    T *step, *step_gradient, *group;
    Set *set, *barred;
    Line line;
  };

  template <class Work>
  double sum_over(std::vector<Task>& tasks, const Work& work) {
    context_.parallel_for(tasks.size(), [&](int64_t k, int worker) {
      T* values = values_ + worker * values_per_worker_;
      Set* sets = sets_ + worker * 2 * room_;
      Workspace space{
          values, values + step_size_, values + 2 * step_size_,
          sets,   sets + room_,        {places_ + worker * Line::kArrays * room_, room_}};
      tasks[k].loss = work(tasks[k], space);
    });
    double total = 0;
    for (const Task& task : tasks) total += task.loss;
    return total;
  }

  // The steps, at a level, of the series that have at least `fewest`.
  int64_t count_steps(int level, int fewest) const {
    int64_t count = 0;
    for (int32_t i = 0; i < batch_.series; ++i) {
      if (pyramid_.steps(level, i) >= fewest) count += pyramid_.steps(level, i);
    }
    return count;
  }

  double time_terms() {
    std::vector<Task> tasks;
    for (int level = 0; level < levels_; ++level) {
      const double weight = anchor_weight(levels_, 2 * count_steps(level, 2));
      for (int32_t i = 0; i < batch_.series; ++i) {
        if (pyramid_.steps(level, i) == 0) continue;
        for (int part = 0; part < copies_; ++part) tasks.push_back({level, part, i, weight});
      }
    }
    std::stable_sort(tasks.begin(), tasks.end(), [&](const Task& a, const Task& b) {
      return pyramid_.steps(a.level, a.index) > pyramid_.steps(b.level, b.index);
    });
    return sum_over(tasks, [&](const Task& task, Workspace& w) { return time_term(task, w); });
  }

  double time_term(const Task& task, Workspace& space) const {
    const int32_t n = pyramid_.steps(task.level, task.index);
    Group<T> group = group_in(space, n, args_.views, task.weight, batch_.seed);
    for (int v = 0; v < args_.views; ++v) {
      group.z[v] = pyramid_.values(task.level, task.index, v);
      group.gradient[v] = pyramid_.gradient(task.level, task.index, v, task.part);
      if (args_.gradients) std::memset(group.gradient[v], 0, n * pyramid_.features * sizeof(T));
    }
    if (n < 2) return 0;
    const int32_t shift =
        batch_.seed ? draw_shift(batch_.series_key(task.level, task.index), n) : 0;
    for (int32_t t = 0; t < n; ++t) {
      space.set[t] = space.line.inside[t] = t;
      space.line.outside[t] = shifted(t, shift, n);
      space.barred[t] = -1;
    }
    return GroupLoss<T>(args_, group, space.group).run(task.part, copies_);
  }

  double instance_terms() {
    const int32_t run = ceil_div(kRowsPerTask, batch_.series);
    std::vector<Task> tasks;
    for (int level = 0; level < levels_; ++level) {
      const double weight = anchor_weight(levels_, count_steps(level, 1));
      for (int32_t t = 0; t < longest_ >> level; t += run) {
        for (int part = 0; part < instance_parts_; ++part)
          tasks.push_back({level, part, t, weight});
      }
    }
    return sum_over(tasks, [&](const Task& task, Workspace& space) {
      double total = 0;
      const int32_t end = min(task.index + run, longest_ >> task.level);
      for (int32_t t = task.index; t < end; ++t) total += instance_term(task, t, space);
      return total;
    });
  }

  double instance_term(const Task& task, int32_t t, Workspace& space) const {
    const Line& line = space.line;
    lineup_.draw(task.level, t, space.line);
    Group<T> group = group_in(space, line.size, 1, task.weight, line.has_partners);
    for (int32_t k = 0; k < line.size; ++k) {
      space.set[k] = args_.cluster_pairs ? lineup_.family(line.series[k]) : k;
      if (k > 0 && space.set[k] == space.set[k - 1]) group.keys.single_members = false;
      if (!line.has_partners) continue;
      const int32_t outside = line.series[line.outside[k]];
      const bool bars = args_.cluster_pairs && batch_.labelled(outside);
      space.barred[k] = bars ? lineup_.family(outside) : -1;
    }

    const int64_t row = pyramid_.features, view_size = line.size * row;
    for (int v = 0; v < args_.views; ++v) {
      T* rows = space.step + v * view_size;
      group.z[v] = rows;
      group.gradient[v] = args_.gradients ? space.step_gradient + v * view_size : nullptr;
      for (int32_t k = 0; k < line.size; ++k) {
        const T* from = pyramid_.values(task.level, line.series[k], v) + t * row;
        std::memcpy(rows + k * row, from, row * sizeof(T));
      }
    }
    std::memset(space.step_gradient, 0, args_.views * view_size * sizeof(T));
    const double loss = GroupLoss<T>(args_, group, space.group).run(task.part, instance_parts_);
    for (int v = 0; v < args_.views && args_.gradients; ++v) {
      for (int32_t k = 0; k < line.size; ++k) {
        T* to = pyramid_.gradient(task.level, line.series[k], v, task.part) + t * row;
        pyramid_.add_rows(to, group.gradient[v] + k * row, 1);
      }
    }
    return loss;
  }

  // A group that reads its sets and partners from the workspace.
  static Group<T> group_in(const Workspace& space, int32_t size, int anchor_views, double weight,
                           bool mixed) {
    std::fill(space.set + size, space.set + round_up(size, kLanes<T>), 0);
    const int32_t* inside = mixed ? space.line.inside : nullptr;
    return {
        {size, space.set, true, inside, space.line.outside, space.barred}, anchor_views, weight};
  }

  const ContrastiveLoss<T>& args_;
  const Batch& batch_;
  Context& context_;
  const int32_t longest_;
  const int levels_, instance_parts_, copies_;
  const int64_t room_;  // for the largest group
  const Lineup lineup_;
  const Pyramid<T> pyramid_;
  const int64_t step_size_, values_per_worker_;
  T* const values_;
  Set* const sets_;
  int32_t* const places_;
};

template <class T>
void contrastive_loss(const ContrastiveLoss<T>& a, Context& context) {
  const Batch& batch = a.batch;
  check_lengths(batch);
  if (const int32_t longest = longest_series(batch)) {
    *a.loss = Hierarchy<T>(a, longest, context).run();
    return;
  }
  *a.loss = 0;
  const int64_t count = int64_t{a.views} * batch.series * batch.steps * batch.features;
  if (a.gradients) std::fill_n(a.gradients, count, T(0));
}

}  // namespace

FUZZYEXT_KERNEL(ContrastiveLoss<float>, contrastive_loss)
FUZZYEXT_KERNEL(ContrastiveLoss<double>, contrastive_loss)

}  // namespace fuzzyext
