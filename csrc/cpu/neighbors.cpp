// The nearest neighbours of neighbors.h. A task takes a block of queries past blocks of points, and
// offers each square of rough distances to the queries' shortlists. Where the queries are the
// points, it offers the square to both sides, which halves the products.
#include <mutex>
#include <vector>

#include "rough.h"
#include "shortlist.h"

namespace fuzzyext {
namespace {

template <class Format>
class Search {
 public:
  Search(const NearestNeighbors& a, bool symmetric, Context& context)
      : a_(a),
        context_(context),
        rough_(a.points, a.n_points, a.features, context),
        lists_(a, symmetric ? a.n_queries : context.threads() * min(kBlock, a.n_queries), context),
        words_(context.scratch<Word>(context.threads() * kBlock * rough_.stride())),
        spare_(context.scratch<int64_t>(context.threads() * lists_.spare_size())),
        workspaces_(context.scratch<Workspace>(context.threads())) {
    const int64_t blocks = ceil_div(a.n_points, kBlock);
    WorstRounding* worst = context.scratch<WorstRounding>(blocks);
    for_each(blocks, [&](int64_t block, int worker) {
      const int64_t first = block * kBlock;
      worst[block] = rough_.add_points(first, first + size_at(first), rows(worker));
    });
    for (int64_t block = 0; block < blocks; ++block) {
      worst_.error = max(worst_.error, worst[block].error);
      worst_.relative_error = max(worst_.relative_error, worst[block].relative_error);
    }
  }

  void one_sided() const {
    const int64_t share = round_up(ceil_div(a_.n_queries, 2 * context_.threads()), kTileRows);
    const int64_t size = min(kBlock, share);
    for_each(ceil_div(a_.n_queries, size), [&](int64_t task, int worker) {
      const int64_t count = min(size, a_.n_queries - task * size);
      const int64_t list = worker * min(kBlock, a_.n_queries);
      start(task * size, count, list, worker);
      for (int64_t first = 0; first < a_.n_points; first += kBlock) {
        measure(count, first, worker);
        offer(count, list, first, worker);
      }
      for (int64_t i = 0; i < count; ++i) lists_.finish(list + i, spare(worker));
    });
  }

  void symmetric() const {
    const int64_t blocks = ceil_div(a_.n_points, kBlock);
    for_each(blocks, [&](int64_t block, int worker) {
      const int64_t first = block * kBlock, count = size_at(first);
      start(first, count, first, worker);
      measure(count, first, worker);
      offer(count, first, first, worker);
    });
    // Each block meets the half of the others that follow it round a circle.
    std::vector<std::mutex> locks(blocks);
    for_each(blocks > 1 ? blocks : 0, [&](int64_t block, int worker) {
      const int64_t own = block * kBlock, count = size_at(own);
      round_queries(own, count, worker);
      for (int64_t step = 1; step <= (blocks - (2 * block >= blocks)) / 2; ++step) {
        const int64_t other = (block + step) % blocks, first = other * kBlock;
        measure(count, first, worker);
        std::unique_lock lock(locks[block]);
        offer(count, own, first, worker);
        lock.unlock();
        lock = std::unique_lock(locks[other]);
        lists_.offer<true>(workspaces_[worker].square, count, size_at(first), first, own,
                           spare(worker));
      }
    });
    constexpr int64_t kRun = 32;
    for_each(ceil_div(a_.n_queries, kRun), [&](int64_t run, int worker) {
      for (int64_t i = run * kRun; i < min((run + 1) * kRun, a_.n_queries); ++i) {
        lists_.finish(i, spare(worker));
      }
    });
  }

 private:
  using Word = typename Format::Word;
  using Rows = typename RoughDistances<Format>::Rows;

  struct alignas(64) Workspace {
    Square square;
    RoundedRow rounded[kBlock];
    Word offsets[kBlock];
  };

  template <class Body>
  void for_each(int64_t tasks, const Body& body) const {
    context_.parallel_for(tasks, [&](int64_t task, int worker) {
      const FlushSubnormals flush;
      body(task, worker);
    });
  }

  int64_t size_at(int64_t first_point) const { return min(kBlock, a_.n_points - first_point); }
  int64_t* spare(int worker) const { return spare_ + worker * lists_.spare_size(); }
  Rows rows(int worker) const {
    Workspace& w = workspaces_[worker];
    return {words_ + worker * kBlock * rough_.stride(), w.rounded, w.offsets};
  }

  void round_queries(int64_t first, int64_t count, int worker) const {
    rough_.round_queries(a_.queries + first * a_.features, count, rows(worker));
  }

  void start(int64_t first, int64_t count, int64_t list, int worker) const {
    round_queries(first, count, worker);
    for (int64_t i = 0; i < count; ++i) {
      lists_.start(list + i, first + i, Screen(rows(worker).rounded[i], worst_));
    }
  }

  void measure(int64_t count, int64_t first, int worker) const {
    rough_.measure(rows(worker), count, first, size_at(first), workspaces_[worker].square[0],
                   kBlock);
  }

  void offer(int64_t count, int64_t list, int64_t first, int worker) const {
    lists_.offer<false>(workspaces_[worker].square, count, size_at(first), list, first,
                        spare(worker));
  }

  const NearestNeighbors& a_;
  Context& context_;
  const RoughDistances<Format> rough_;
  const Shortlists lists_;
  Word* const words_;
  int64_t* const spare_;
  Workspace* const workspaces_;
  WorstRounding worst_{};
};

// Where rounding the points would cost more than it saves.
void compare_all(const NearestNeighbors& a, Context& context) {
  const Shortlists lists(a, context.threads(), context);
  int64_t* spares = context.scratch<int64_t>(context.threads() * lists.spare_size());
  const int64_t run = ceil_div(4096, a.n_points);
  context.parallel_for(ceil_div(a.n_queries, run), [&](int64_t task, int worker) {
    const FlushSubnormals flush;
    int64_t* spare = spares + worker * lists.spare_size();
    for (int64_t query = task * run; query < min((task + 1) * run, a.n_queries); ++query) {
      lists.start(worker, query, Screen(RoundedRow::unknown(), {}));
      for (int64_t point = 0; point < a.n_points; ++point) lists.offer_unseen(worker, point, spare);
      lists.finish(worker, spare);
    }
  });
}

void search(const NearestNeighbors& a, Context& context) {
  if (a.n_queries <= 4 || a.n_points <= a.k + 16 || !a.features) return compare_all(a, context);
  const bool symmetric =
      a.n_queries == a.n_points && a.n_points > 2 * kBlock &&
      (a.queries == a.points ||
       std::memcmp(a.queries, a.points, a.n_points * a.features * sizeof(float)) == 0);
  with_rough_format(a.features, [&](auto format) {
    const Search<decltype(format)> search(a, symmetric, context);
    symmetric ? search.symmetric() : search.one_sided();
  });
}

}  // namespace

FUZZYEXT_KERNEL(NearestNeighbors, search)

}  // namespace fuzzyext
