// The scheduler is as unkind as the hardware may be: a warp runs alone until it needs the block,
// a lane until it needs the warp, and the order of both flips from block to block. A missing
// barrier therefore reads stale data, and dynamic shared memory starts out as NaN.
#include "fibres.h"

#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <vector>

// Saves the callee-saved registers and the stack pointer of x86-64, and resumes another stack.
// swapcontext would do, at the price of a system call for every switch.
extern "C" void fuzzyext_switch_stack(void** save, void* resume);
asm(R"(
  .pushsection .text
  .globl fuzzyext_switch_stack
  .hidden fuzzyext_switch_stack
fuzzyext_switch_stack:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");

namespace simulator {
namespace {

constexpr int kLanes = 32, kMaxThreads = 1024, kSavedRegisters = 6;
constexpr size_t kStackBytes = 256 * 1024;

enum class State { ready, at_warp_barrier, at_block_barrier, finished };

struct Fibre {
  std::unique_ptr<char[]> stack;
  void* stack_pointer;
  dim3 index;
  State state = State::finished;
  char operation;
  uint64_t value;
};

Fibre fibres[kMaxThreads];
Fibre* current;
void* scheduler;
const std::function<void()>* body;
void* shared_memory;
const char* failure;
Exchange exchange;
Votes votes;

bool is_dry() { return std::getenv("FUZZYEXT_SIMULATED_DRY_RUN"); }

void suspend(State state) {
  current->state = state;
  fuzzyext_switch_stack(&current->stack_pointer, scheduler);
}

void fibre_main() {
  (*body)();
  suspend(State::finished);
}

void start(Fibre& fibre, dim3 index) {
  if (!fibre.stack) fibre.stack.reset(new char[kStackBytes]);
  // A failed launch abandons its fibres, with the red zones of their frames still marked.
  if (fibre.state != State::finished) __asan_unpoison_memory_region(fibre.stack.get(), kStackBytes);
  // As a call leaves it: the slot of the return address is 8 bytes off a multiple of 16.
  void** top = reinterpret_cast<void**>(fibre.stack.get() + kStackBytes) - 2;
  top[0] = reinterpret_cast<void*>(fibre_main);
  top[1] = nullptr;
  fibre.stack_pointer = top - kSavedRegisters;
  fibre.index = index;
  fibre.state = State::ready;
}

[[noreturn]] void refuse(const std::string& reason) {
  throw std::runtime_error("CUDA simulator: " + reason);
}

void resume(Fibre& fibre) {
  current = &fibre;
  threadIdx = fibre.index;
  fuzzyext_switch_stack(&scheduler, fibre.stack_pointer);
  if (failure) refuse(failure);
}

// Runs one warp until each of its lanes has finished or waits for the block.
void run_warp(Fibre* lanes, int count, bool backwards) {
  while (true) {
    for (int i = 0; i < count; ++i) {
      Fibre& fibre = lanes[backwards ? count - 1 - i : i];
      if (fibre.state == State::ready) resume(fibre);
    }
    exchange.present = 0;
    bool some_wait_for_block = false;
    char operation = 0;
    for (int i = 0; i < count; ++i) {
      some_wait_for_block |= lanes[i].state == State::at_block_barrier;
      if (lanes[i].state != State::at_warp_barrier) continue;
      if (operation && operation != lanes[i].operation)
        refuse("lanes meet in different operations");
      operation = lanes[i].operation;
      exchange.values[i] = lanes[i].value;
      exchange.present |= 1u << i;
      lanes[i].state = State::ready;
    }
    if (!exchange.present) return;
    if (some_wait_for_block) refuse("some lanes wait for their warp and others for the block");
  }
}

void run_block(int count, bool backwards) {
  for (int i = 0; i < count; ++i) {
    start(fibres[i],
          dim3(i % blockDim.x, i / blockDim.x % blockDim.y, i / blockDim.x / blockDim.y));
  }
  const int warps = (count + kLanes - 1) / kLanes;
  do {
    for (int i = 0; i < warps; ++i) {
      const int first = (backwards ? warps - 1 - i : i) * kLanes;
      run_warp(fibres + first, std::min(kLanes, count - first), backwards);
    }
    votes = {0, 0};
    for (int i = 0; i < count; ++i) {
      if (fibres[i].state != State::at_block_barrier) continue;
      votes.yes += fibres[i].value;
      votes.all += 1;
      fibres[i].state = State::ready;
    }
  } while (votes.all > 0);
}

}  // namespace

int capability() {
  const char* card = std::getenv("FUZZYEXT_SIMULATED_CARD");
  return card ? std::atoi(card) : 75;
}

size_t max_shared_bytes() { return (capability() >= 90 ? 227 : 64) * 1024; }

bool dry_run(uint64_t blocks) {
  if (!is_dry()) return false;
  std::printf("launch %lu\n", blocks);
  std::fflush(stdout);
  return true;
}

// Few, so that loops over a grid of resident blocks go round more than once on small inputs.
int multiprocessors() { return !is_dry() ? 2 : capability() >= 90 ? 132 : 40; }

void run_grid(dim3 blocks, dim3 threads, size_t shared_bytes, const std::function<void()>& thread) {
  static std::mutex one_at_a_time;
  static bool backwards = false;
  const std::lock_guard<std::mutex> lock(one_at_a_time);

  const uint64_t count = uint64_t{threads.x} * threads.y * threads.z;
  if (count == 0 || count > kMaxThreads || threads.z > 64) refuse("invalid block size");
  if (blocks.x > INT32_MAX || blocks.y > 65535 || blocks.z > 65535) refuse("invalid grid size");
  if (shared_bytes > max_shared_bytes()) refuse("too much shared memory");

  void* memory = nullptr;
  if (posix_memalign(&memory, 128, shared_bytes) != 0) throw std::bad_alloc();
  const std::unique_ptr<void, decltype(&std::free)> owner(memory, std::free);
  shared_memory = memory;
  body = &thread;
  failure = nullptr;
  gridDim = blocks;
  blockDim = threads;

  const uint64_t total = uint64_t{blocks.x} * blocks.y * blocks.z;
  if (dry_run(total)) return;
  backwards = !backwards;
  for (uint64_t i = 0; i < total; ++i) {
    const uint64_t block = backwards ? total - 1 - i : i;
    blockIdx = dim3(block % blocks.x, block / blocks.x % blocks.y, block / blocks.x / blocks.y);
    std::memset(memory, 0xff, shared_bytes);
    run_block(count, backwards != (block % 2 == 1));
  }
}

void fail(const char* reason) {
  failure = reason;
  suspend(State::ready);
  std::abort();
}

int lane() { return (current - fibres) % kLanes; }

void* dynamic_shared() { return shared_memory; }

Votes block_barrier(bool vote) {
  current->value = vote;
  suspend(State::at_block_barrier);
  return votes;
}

const Exchange& warp_barrier(char operation, uint64_t value) {
  current->operation = operation;
  current->value = value;
  suspend(State::at_warp_barrier);
  return exchange;
}

}  // namespace simulator
