// What Linux says about threads and CPUs. Whatever cannot be read counts as no load.
#pragma once

#include <dirent.h>
#include <sched.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <set>
#include <string>

namespace fuzzyext {

using Ids = std::set<int>;  // of threads, or of CPUs

inline double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

inline Ids process_threads() {
  Ids threads;
  if (DIR* folder = opendir("/proc/self/task")) {
    while (const dirent* entry = readdir(folder)) threads.insert(std::atoi(entry->d_name));
    closedir(folder);
  }
  threads.erase(0);
  return threads;
}

inline Ids affinity(int thread) {
  cpu_set_t mask;
  Ids cpus;
  if (sched_getaffinity(thread, sizeof mask, &mask) != 0) return cpus;
  for (int cpu = 0, left = CPU_COUNT(&mask); left > 0; ++cpu) {
    if (CPU_ISSET(cpu, &mask)) cpus.insert(cpu), --left;
  }
  return cpus;
}

inline void set_affinity(int thread, const Ids& cpus) {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  for (const int cpu : cpus) CPU_SET(cpu, &mask);
  sched_setaffinity(thread, sizeof mask, &mask);  // the thread may have ended
}

// Seconds on a CPU, and in a queue for one.
struct ThreadTimes {
  double running = 0, queued = 0;
};

inline ThreadTimes thread_times(int thread) {
  const std::string path = "/proc/self/task/" + std::to_string(thread) + "/schedstat";
  unsigned long long running = 0, queued = 0;
  if (FILE* file = std::fopen(path.c_str(), "re")) {
    if (std::fscanf(file, "%llu %llu", &running, &queued) != 2) running = queued = 0;
    std::fclose(file);
  }
  return {running * 1e-9, queued * 1e-9};
}

// For each CPU, in steps of 10 ms.
inline std::map<int, double> idle_seconds() {
  std::map<int, double> seconds;
  if (FILE* file = std::fopen("/proc/stat", "re")) {
    char line[256];
    while (std::fgets(line, sizeof line, file) && line[0] == 'c') {
      int cpu;
      unsigned long long idle, waiting;
      if (line[3] != ' ' &&
          std::sscanf(line, "cpu%d %*u %*u %*u %llu %llu", &cpu, &idle, &waiting) == 3) {
        seconds[cpu] = (idle + waiting) / 100.0;
      }
    }
    std::fclose(file);
  }
  return seconds;
}

}  // namespace fuzzyext
