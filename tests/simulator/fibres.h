// Runs a grid on the host: one fibre per CUDA thread, one block at a time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

// Launches take turns, so these can be plain globals.
inline dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace simulator {

// Throws if the card would refuse the launch, or if the threads would hang or misuse a primitive.
void run_grid(dim3 blocks, dim3 threads, size_t shared_bytes, const std::function<void()>& thread);

// The card being simulated: 75 (a T4) unless FUZZYEXT_SIMULATED_CARD is 90 (an H100).
int capability();
size_t max_shared_bytes();

// With FUZZYEXT_SIMULATED_DRY_RUN set, a launch only prints its number of blocks. Returns if it is.
bool dry_run(uint64_t blocks);
int multiprocessors();

// The rest is called from inside a thread.
[[noreturn]] void fail(const char* reason);
int lane();
void* dynamic_shared();

struct Votes {
  int yes, all;
};
Votes block_barrier(bool vote);

// What each lane brought to a warp barrier. Valid until the caller's next one.
struct Exchange {
  uint64_t values[32];
  uint32_t present;
};
// Lanes that meet at a barrier must name the same `operation`.
const Exchange& warp_barrier(char operation, uint64_t value);

}  // namespace simulator
