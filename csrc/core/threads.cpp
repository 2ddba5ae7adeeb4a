#include "core/threads.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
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

// Unless another core is quite idle, Linux wakes a thread on the core of the one that woke it, and
// takes a good part of a second to separate the two.
#ifdef __linux__
int current_core() { return sched_getcpu(); }

void leave_core(int core) {
  cpu_set_t allowed;
  if (core != current_core() || sched_getaffinity(0, sizeof allowed, &allowed)) return;
  cpu_set_t others = allowed;
  CPU_CLR(core, &others);
  if (sched_setaffinity(0, sizeof others, &others) == 0) {
    sched_setaffinity(0, sizeof allowed, &allowed);
  }
}
#else
int current_core() { return 0; }
void leave_core(int) {}
#endif

// Spins until `ready`, for long enough to bridge the gap between two kernels, or two steps.
template <class Ready>
bool spin_until(const Ready& ready) {
  if (ready()) return true;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(400);
  do {
    for (int i = 0; i < 32; ++i) {
      if (ready()) return true;
      relax();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

thread_local bool is_in_job = false;  // A task runs any tasks of its own by itself.

// Each thread has a run of neighbouring tasks, the same run from kernel to kernel and from step to
// step, so what it wrote is in its own cache when it is next read. A thread that has finished
// takes tasks from the far ends of the others' runs, so none waits for one that is late or asleep.
class Pool {
 public:
  using Task = void (*)(const void*, int64_t);

  explicit Pool(int threads) : runs_(threads) {
    try {
      for (int i = 1; i < threads; ++i) workers_.emplace_back([this, i] { serve(i); });
    } catch (...) {
      stop();
      throw;
    }
  }

  ~Pool() { stop(); }

  void run(int64_t count, Task task, const void* context) {
    Job job = job_.load(relaxed);
    ++job.number;
    job.pieces = std::min(count, kLongestRun * threads());
    count_.store(count, relaxed);
    task_.store(task, relaxed);
    context_.store(context, relaxed);
    unfinished_.store(job.pieces, relaxed);
    callers_core_.store(current_core(), relaxed);
    job_ = job;
    if (sleepers_ > 0) wake();
    work(job, 0);
    while (!spin_until([this] { return unfinished_ == 0; })) std::this_thread::yield();
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

 private:
  static constexpr auto relaxed = std::memory_order_relaxed;
  static constexpr int64_t kLongestRun = 255;

  // A piece is one task, or several where there are more than the runs can count.
  struct Job {
    uint64_t number : 44, pieces : 20;
  };
  // How many of a run's pieces have been taken from each end. It counts for one job only.
  struct Taken {
    uint64_t job : 48, first : 8, last : 8;
  };
  struct alignas(128) Run {
    std::atomic<Taken> taken{};
  };

  int64_t threads() const { return int64_t(runs_.size()); }
  int64_t start_of_run(Job job, int64_t thread) const {
    return (thread * int64_t(job.pieces) + threads() - 1) / threads();
  }

  // One of the pieces in `owner`'s run, or -1. A thread that comes late for a job gets none.
  int64_t claim(Job job, int64_t owner, bool is_owner) {
    const int64_t start = start_of_run(job, owner), end = start_of_run(job, owner + 1);
    if (start == end) return -1;
    for (Taken seen = runs_[owner].taken; seen.job <= job.number;) {
      Taken next = seen.job == job.number ? seen : Taken{job.number, 0, 0};
      if (int64_t(next.first + next.last) == end - start) break;
      const int64_t piece = is_owner ? start + int64_t(next.first++) : end - int64_t(++next.last);
      if (runs_[owner].taken.compare_exchange_weak(seen, next)) return piece;
    }
    return -1;
  }

  void work(Job job, int64_t thread) {
    if (start_of_run(job, thread) == start_of_run(job, thread + 1)) return;
    for (int64_t i = 0; i < threads(); ++i) {
      int64_t done = 0;
      for (int64_t piece; (piece = claim(job, (thread + i) % threads(), i == 0)) >= 0; ++done) {
        run_piece(piece, job.pieces);
      }
      if ((done ? unfinished_ -= done : unfinished_.load()) == 0) return;
      if (job_.load(relaxed).number != job.number) return;
    }
  }

  // The job is read only after a claim, which keeps it from ending.
  void run_piece(int64_t piece, int64_t pieces) {
    const int64_t count = count_.load(relaxed);
    is_in_job = true;
    try {
      for (int64_t i = piece * count / pieces; i < (piece + 1) * count / pieces; ++i) {
        task_.load(relaxed)(context_.load(relaxed), i);
      }
    } catch (...) {
      std::lock_guard lock(mutex_);
      error_ = std::current_exception();
    }
    is_in_job = false;
  }

  void serve(int thread) {
    const FlushDenormals flush;
    Job job{};
    const auto called = [&] { return job_.load().number != job.number || stopping_; };
    while (!stopping_) {
      leave_core(callers_core_.load(relaxed));
      work(job = job_, thread);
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

  std::vector<Run> runs_;
  alignas(128) std::atomic<Job> job_{};
  std::atomic<int64_t> count_ = 0;
  std::atomic<Task> task_ = nullptr;
  std::atomic<const void*> context_ = nullptr;
  std::atomic<int> callers_core_ = -1;
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> stopping_ = false;
  alignas(128) std::atomic<int64_t> unfinished_ = 0;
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
  if (count == 1 || is_in_job) {
    for (int64_t task = 0; task < count; ++task) run(context, task);
    return;
  }
  std::lock_guard lock(pool_mutex);
  if (!pool) pool = new Pool(wanted_threads);
  pool->run(count, run, context);
}

}  // namespace zoo
