// The thread pool.
#pragma once

#include <cstdint>

namespace zoo {

int thread_count();
void set_thread_count(int count);

void run_tasks(int64_t count, void (*run)(const void* context, int64_t task), const void* context);

// Calls body(task) for each task below `count`, and waits. Any thread may take any task, so a
// result must depend on the task's number alone. Denormals are flushed meanwhile.
template <class Body>
void parallel_for(int64_t count, const Body& body) {
  run_tasks(
      count, [](const void* context, int64_t task) { (*static_cast<const Body*>(context))(task); },
      &body);
}

}  // namespace zoo
