#include "core/threads.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace zoo {
namespace {

#ifdef __x86_64__
constexpr uint64_t kFlushDenormals = 0x8040;  // MXCSR's flush-to-zero and denormals-are-zero.
uint64_t float_mode() { return _mm_getcsr(); }
void set_float_mode(uint64_t mode) { _mm_setcsr(unsigned(mode)); }
void relax() { _mm_pause(); }
#else
constexpr uint64_t kFlushDenormals = 1 << 24;  // FPCR's flush-to-zero.
uint64_t float_mode() {
  uint64_t mode;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
void relax() { asm volatile("yield"); }
#endif

class FlushDenormals {
 public:
  FlushDenormals() { set_float_mode(saved_ | kFlushDenormals); }
  ~FlushDenormals() { set_float_mode(saved_); }

 private:
  const uint64_t saved_ = float_mode();
};

// Spins until `ready`, for long enough to bridge the gap between two kernels.
template <class Ready>
bool spin_until(const Ready& ready) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(200);
  do {
    for (int i = 0; i < 32; ++i) {
      if (ready()) return true;
      relax();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

class Pool {
 public:
  explicit Pool(int threads) {
    try {
      for (int i = 1; i < threads; ++i) workers_.emplace_back([this] { serve(); });
    } catch (...) {
      stop();
      throw;
    }
  }

  ~Pool() { stop(); }

  void run(int64_t count, void (*task)(const void*, int64_t), const void* context) {
    count_ = count;
    task_ = task;
    context_ = context;
    unfinished_ = count;
    unclaimed_ = count;
    if (sleepers_ > 0) wake();
    work();
    while (!spin_until([this] { return unfinished_ == 0; })) std::this_thread::yield();
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

 private:
  void work() {
    // The job is read only after a claim, so a worker that wakes late never sees a stale one.
    for (int64_t left = unclaimed_; left > 0;) {
      if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
      try {
        task_(context_, count_ - left);
      } catch (...) {
        std::lock_guard lock(mutex_);
        error_ = std::current_exception();
      }
      --unfinished_;
      left = unclaimed_;
    }
  }

  void serve() {
    const FlushDenormals flush;
    const auto called = [this] { return unclaimed_ > 0 || stopping_; };
    while (!stopping_) {
      work();
      if (spin_until(called)) continue;
      std::unique_lock lock(mutex_);
      ++sleepers_;
      wakeup_.wait(lock, called);
      --sleepers_;
    }
  }

  void wake() {
    std::lock_guard lock(mutex_);
    wakeup_.notify_all();
  }

  void stop() {
    stopping_ = true;
    wake();
    for (auto& worker : workers_) worker.join();
  }

  int64_t count_ = 0;
  void (*task_)(const void*, int64_t) = nullptr;
  const void* context_ = nullptr;
  alignas(64) std::atomic<int64_t> unclaimed_ = 0;
  alignas(64) std::atomic<int64_t> unfinished_ = 0;
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> stopping_ = false;
  std::exception_ptr error_;
  std::mutex mutex_;
  std::condition_variable wakeup_;
  std::vector<std::thread> workers_;
};

std::atomic<int> wanted_threads = 1;
std::mutex pool_mutex;  // One job at a time.
Pool* pool = nullptr;
thread_local Pieces* task_log = nullptr;

// A child has none of its parent's workers, so it abandons that pool and starts its own.
[[maybe_unused]] const int fork_handlers =
    pthread_atfork([] { pool_mutex.lock(); }, [] { pool_mutex.unlock(); },
                   [] {
                     pool = nullptr;
                     pool_mutex.unlock();
                   });

void run_logged(int64_t count, void (*run)(const void*, int64_t), const void* context) {
  auto& seconds = task_log->emplace_back(count);
  const TaskLog paused(nullptr);  // A task may call parallel_for(1) itself.
  for (int64_t task = 0; task < count; ++task) {
    const auto start = std::chrono::steady_clock::now();
    run(context, task);
    seconds[task] = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
}

}  // namespace

TaskLog::TaskLog(Pieces* log) : outer_(std::exchange(task_log, log)) {}
TaskLog::~TaskLog() { task_log = outer_; }

int thread_count() { return wanted_threads; }

void set_thread_count(int count) {
  std::lock_guard lock(pool_mutex);
  delete std::exchange(pool, nullptr);
  wanted_threads = count;
}

void run_tasks(int64_t count, void (*run)(const void*, int64_t), const void* context) {
  const FlushDenormals flush;
  if (task_log) return run_logged(count, run, context);
  if (count == 1) return run(context, 0);
  std::lock_guard lock(pool_mutex);
  if (!pool) pool = new Pool(wanted_threads);
  pool->run(count, run, context);
}

}  // namespace zoo
