#include "team.h"

#include <dlfcn.h>
#include <pthread.h>
#include <torch/csrc/stable/ops.h>

#include <algorithm>
#include <atomic>
#include <optional>
#include <utility>

#ifdef __linux__
#include <sys/syscall.h>
#include <unistd.h>

#include <mutex>
#include <random>
#include <thread>
#include <vector>

#include "linux.h"
#endif

namespace fuzzyext {
namespace {

// A function of the OpenMP or the MKL that torch uses, or null.
template <class Function>
Function* find(const char* name) {
  static void* const torch = [] {
    Dl_info library;
    dladdr(reinterpret_cast<void*>(&torch_get_num_threads), &library);
    return dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  }();
  return reinterpret_cast<Function*>(dlsym(torch, name));
}

// Limits the calling thread alone, which torch.set_num_threads does not.
class ThreadLimit {
 public:
  explicit ThreadLimit(int threads) {
    torch::stable::get_num_threads();  // torch sets a thread's own limit at its first call
    if (set_omp()) omp_before_ = find<int()>("omp_get_max_threads")(), set_omp()(threads);
    if (set_mkl()) mkl_before_ = set_mkl()(threads);
  }
  ~ThreadLimit() {
    if (set_omp()) set_omp()(omp_before_);
    if (set_mkl()) set_mkl()(mkl_before_);
  }

 private:
  static auto set_omp() -> void (*)(int) {
    static const auto function = find<void(int)>("omp_set_num_threads");
    return function;
  }
  static auto set_mkl() -> int (*)(int) {
    static const auto function = find<int(int)>("MKL_Set_Num_Threads_Local");
    return function;
  }
  int omp_before_ = 0, mkl_before_ = 0;
};

thread_local std::optional<ThreadLimit> limit;

#ifdef __linux__

struct GnuOpenMp {
  void (*parallel)(void (*)(void*), void*, unsigned, unsigned) =
      find<void(void (*)(void*), void*, unsigned, unsigned)>("GOMP_parallel");
  int (*pause)(int) = find<int(int)>("omp_pause_resource_all");
  // LLVM's and Intel's runtimes export GNU's names too. Bound threads are where the user wants
  // them.
  bool usable = parallel && pause && !find<void()>("kmp_get_blocktime") &&
                !dlsym(RTLD_DEFAULT, "kmp_get_blocktime") && !find<int()>("omp_get_proc_bind")();

  void end_own_workers() const { pause(/*omp_pause_soft=*/1); }

  // It spins 100 times instead of 300,000 while it has more threads than there are CPUs, which is
  // the only way to change that after start-up. The new workers sleep until end_own_workers().
  void stop_spinning() const {
    parallel([](void*) {}, nullptr, sysconf(_SC_NPROCESSORS_CONF) + 1, 0);
  }
};

const GnuOpenMp& openmp() {
  static const GnuOpenMp runtime;
  return runtime;
}

int own_id() { return static_cast<int>(syscall(SYS_gettid)); }

// One thread and its workers. It outlives a call, so that the next starts where this one ended.
class Team {
 public:
  std::atomic<int> confined{0};
  bool active = false;
  double left_at = 0;

  explicit Team(int size) : size_(size), allowed_(affinity(0)) {}
  bool fits(int size) const { return size == size_ && allowed_ == affinity(0); }
  bool crowded() const { return !cpus_.empty(); }
  const Ids& members() const { return members_; }

  // Both on the team's own thread.
  Ids find_members(const Ids& alive) const {
    const bool whole = static_cast<int>(members_.size()) == size_;
    if (whole && std::ranges::includes(alive, members_)) return members_;
    std::vector<int> ids(size_, own_id());
    torch::stable::parallel_for(0, size_, 1, [&](int64_t i, int64_t) { ids[i] = own_id(); });
    return {ids.begin(), ids.end()};
  }

  void enter(Ids members, Ids alive) {
    members_ = std::move(members), older_ = std::move(alive), active = true;
    for (const int member : members_) older_.erase(member);
    if (crowded()) confine(cpus_);
  }

  void leave(const Ids& others) {
    if (confined) adopt(others), confine(allowed_);
    active = false, left_at = now();
  }

  void release_caller() const {
    if (confined) set_affinity(0, allowed_);
  }

  // Decides where the team may run. `others` are the threads of the other teams.
  void review(const Ids& others, std::minstd_rand& random, const std::function<void()>& prepare) {
    const double seconds = now() - reviewed_at_;
    if (seconds < (crowded() ? kCrowdedWindow : kWindow * (1 + size_ / 16))) return;
    if (active) adopt(others);
    ThreadTimes spent;
    std::map<int, ThreadTimes> times;
    for (const int member : members_) {
      const ThreadTimes total = times[member] = thread_times(member);
      const auto before = times_.find(member);
      if (before == times_.end()) continue;
      spent.running += std::max(total.running - before->second.running, 0.0);
      spent.queued += std::max(total.queued - before->second.queued, 0.0);
    }
    times_ = std::move(times), reviewed_at_ = now();
    backlog_ = crowded() ? 0 : std::max(backlog_ + spent.queued - kUsualQueue * seconds, 0.0);
    if (!crowded() && backlog_ < kMostBacklog) return;

    const std::map<int, double> idle_before = std::exchange(idle_, idle_seconds());
    std::vector<std::pair<double, int>> ranked;  // by how much of each CPU the team could have
    double available = crowded() ? spent.running / seconds : size_ - 2 * spent.queued / seconds;
    const double own = crowded() ? available / cpus_.size() : 0;
    for (const int cpu : allowed_) {
      const bool known = crowded() && idle_before.contains(cpu);
      const double idle = known ? (idle_[cpu] - idle_before.at(cpu)) / seconds : 0;
      available += idle;
      // Chance keeps two teams from moving in step.
      const double chance = std::uniform_real_distribution(0.0, 0.4)(random);
      ranked.emplace_back(idle + (cpus_.contains(cpu) ? own + chance : 0) + chance / 100, cpu);
    }
    const int width = std::max(static_cast<int>(available + 0.25), 1);
    std::ranges::sort(ranked, std::greater{});
    cpus_.clear();
    for (int i = 0; width < size_ && i < width; ++i) cpus_.insert(ranked[i].second);
    if (crowded()) prepare();
    if (active) confine(crowded() ? cpus_ : allowed_);
  }

 private:
  static constexpr double kWindow = 0.015, kCrowdedWindow = 0.08;  // seconds
  // Brief interruptions are no reason to move: a share of one CPU, and seconds beyond that.
  static constexpr double kUsualQueue = 0.25, kMostBacklog = 0.008;

  // OpenMP replaces workers at will. And any thread that a confined one starts is confined too.
  void adopt(const Ids& others) {
    const Ids alive = process_threads();
    std::erase_if(members_, [&](int thread) { return !alive.contains(thread); });
    for (const int thread : alive) {
      if (older_.contains(thread) || others.contains(thread) || members_.contains(thread)) continue;
      const bool expected = confined || static_cast<int>(members_.size()) < size_;
      (expected && affinity(thread) == current_ ? members_ : older_).insert(thread);
    }
  }

  void confine(const Ids& cpus) {
    if (cpus == current_) return;
    for (const int member : members_) set_affinity(member, cpus);
    current_ = cpus;
    confined = cpus == allowed_ ? 0 : static_cast<int>(cpus.size());
  }

  const int size_;
  const Ids allowed_;
  Ids current_ = allowed_, cpus_;  // where it is, and where it belongs while the machine is crowded
  Ids members_, older_;
  double reviewed_at_ = 0, backlog_ = 0;
  std::map<int, ThreadTimes> times_;
  std::map<int, double> idle_;
};

// Reviews every team from a thread of its own, which ends soon after the last call.
class Watch {
 public:
  std::mutex mutex;
  std::map<int, std::shared_ptr<Team>> teams;

  Ids threads_outside(const Team& team) const {
    Ids threads = own_threads_;
    for (const auto& [id, other] : teams) {
      if (other.get() == &team) continue;
      threads.insert(id);
      threads.insert(other->members().begin(), other->members().end());
    }
    return threads;
  }

  void start() {
    if (running_) return;
    std::thread([this] { run(); }).detach();
    running_ = true;
  }

 private:
  static constexpr double kMemory = 0.5;  // seconds for which a team outlives its call

  void run() {
    std::minstd_rand random(own_id());
    bool sleepy = false;
    const auto stop_spinning = [&] {
      if (std::exchange(sleepy, true)) return;
      const Ids before = process_threads();
      openmp().stop_spinning();
      for (const int thread : process_threads()) {
        if (!before.contains(thread)) own_threads_.insert(thread);
      }
    };
    for (std::unique_lock lock(mutex);; lock.lock()) {
      own_threads_.insert(own_id());
      std::erase_if(
          teams, [](auto& t) { return !t.second->active && now() - t.second->left_at > kMemory; });
      bool crowded = false;
      for (const auto& [id, team] : teams) {
        team->review(threads_outside(*team), random, stop_spinning);
        crowded |= team->crowded();
      }
      if (sleepy && !crowded) openmp().end_own_workers(), own_threads_.clear(), sleepy = false;
      if (teams.empty()) return void(running_ = false);
      lock.unlock();
      usleep(crowded ? 40'000 : 16'000);
    }
  }

  bool running_ = false;
  Ids own_threads_;
};

thread_local std::shared_ptr<Team> own_team;

// Never destroyed, since its thread may outlive main().
Watch*& watch() {
  static Watch* current = [] {
    // GNU OpenMP would wait in the child for workers that the fork did not copy.
    pthread_atfork([] { openmp().end_own_workers(), watch()->mutex.lock(); },
                   [] { watch()->mutex.unlock(); },
                   [] {
                     if (own_team) std::exchange(own_team, nullptr)->release_caller();
                     watch() = new Watch;
                   });
    return new Watch;
  }();
  return current;
}

void start_watching(int threads) {
  if (threads < 2 || !openmp().usable) return;
  const std::lock_guard lock(watch()->mutex);
  watch()->start();
  std::shared_ptr<Team>& known = watch()->teams[own_id()];
  if (!known || !known->fits(threads)) known = std::make_shared<Team>(threads);
  own_team = known;
  const Ids members = own_team->find_members(process_threads());
  own_team->enter(members, process_threads());
}

void stop_watching() {
  if (!own_team) return;
  const std::lock_guard lock(watch()->mutex);
  own_team->leave(watch()->threads_outside(*own_team));
  own_team = nullptr;
}

int confinement() { return own_team ? own_team->confined.load() : 0; }

#else

void start_watching(int) {}
void stop_watching() {}
int confinement() { return 0; }

#endif

}  // namespace

void enter_team(int threads) {
  if (threads < static_cast<int>(torch::stable::get_num_threads())) limit.emplace(threads);
  start_watching(threads);
}

void leave_team() {
  stop_watching();
  limit.reset();
}

int confined_cpus() { return confinement(); }

void run_tasks(int64_t tasks, const std::function<void(int64_t, int)>& body) {
  std::atomic<int64_t> next{0};
  const auto work = [&](int64_t worker, int64_t /*end*/) {
    for (int64_t i; (i = next.fetch_add(1, std::memory_order_relaxed)) < tasks;) {
      body(i, static_cast<int>(worker));
    }
  };
  int64_t workers = std::min<int64_t>(tasks, torch::stable::get_num_threads());
  if (const int cpus = confinement()) workers = std::min<int64_t>(workers, cpus);
  if (workers <= 1) return work(0, 1);
  torch::stable::parallel_for(0, workers, 1, work);
}

void run_serial_tasks(int64_t tasks, const std::function<void(int64_t)>& body) {
  run_tasks(tasks, [&](int64_t task, int) {
    const ThreadLimit serial(1);
    body(task);
  });
}

}  // namespace fuzzyext
