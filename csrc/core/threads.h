// The thread pool.
#pragma once

#include <cstdint>
#include <vector>

namespace zoo {

int thread_count();
void set_thread_count(int count);

// For each parallel_for, the seconds that each of its tasks took.
using Pieces = std::vector<std::vector<double>>;

// While one exists with a log, its thread runs all tasks itself, in turn, and times them there. So
// the work of more threads than the machine has cores can be measured.
class TaskLog {
 public:
  explicit TaskLog(Pieces* log);
  ~TaskLog();

 private:
  Pieces* const outer_;
};

void run_tasks(int64_t count, void (*run)(const void* context, int64_t task), const void* context);

// Calls body(task) for each task below `count`, and waits. Any thread may take any task, so a
// result must depend on the task's number alone. A thread mostly gets the same run of neighbouring
// tasks each time, so number them in the order of their data. Denormals are flushed meanwhile.
template <class Body>
void parallel_for(int64_t count, const Body& body) {
  run_tasks(
      count, [](const void* context, int64_t task) { (*static_cast<const Body*>(context))(task); },
      &body);
}

}  // namespace zoo
