#include "tessera/base/task_queue.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "tessera/base/fork.h"

namespace tessera::internal {

struct TaskQueue::State {
  void Work() {
    std::unique_lock lock(mutex);
    while (true) {
      posted.wait(lock, [&] { return joining || !tasks.empty(); });
      if (tasks.empty()) break;
      absl::AnyInvocable<void()> task = std::move(tasks.front());
      tasks.pop_front();
      ++busy;
      if (tasks.size() == capacity / 2) has_room.notify_all();
      lock.unlock();
      task();
      task = nullptr;
      lock.lock();
      --busy;
    }
    --working;
  }

  const ProcessStamp process;
  std::mutex mutex;
  std::condition_variable posted;
  std::condition_variable has_room;
  std::deque<absl::AnyInvocable<void()>> tasks;
  std::vector<std::thread> threads;
  size_t max_threads = 1;
  size_t capacity = 0;
  size_t working = 0;
  size_t busy = 0;
  bool joining = false;
};

TaskQueue::TaskQueue(int max_threads, size_t capacity) : state_(std::make_shared<State>()) {
  state_->max_threads = max_threads;
  state_->capacity = capacity;
}

void TaskQueue::SetMaxThreads(int max_threads) {
  const std::lock_guard lock(state_->mutex);
  state_->max_threads = max_threads;
}

void TaskQueue::Post(absl::AnyInvocable<void()> task) {
  State& state = *state_;
  if (state.process.forked()) return task();
  std::unique_lock lock(state.mutex);
  state.has_room.wait(lock, [&] { return state.tasks.size() < state.capacity; });
  if (!state.joining && state.working < state.max_threads &&
      state.working <= state.busy + state.tasks.size()) {
    try {
      state.threads.emplace_back([shared = state_] { shared->Work(); });
      ++state.working;
    } catch (const std::system_error&) {
      state.max_threads = state.working;
    }
  }
  if (state.working == 0) {
    lock.unlock();
    task();
    return;
  }
  state.tasks.push_back(std::move(task));
  state.posted.notify_one();
}

void TaskQueue::Join() {
  // A forked child has none of the worker threads. Their references to the state are never released
  // there, so the state is not destroyed either.
  if (state_->process.forked()) return;
  std::vector<std::thread> threads;
  {
    const std::lock_guard lock(state_->mutex);
    state_->joining = true;
    threads.swap(state_->threads);
  }
  state_->posted.notify_all();
  for (std::thread& thread : threads) {
    if (thread.get_id() == std::this_thread::get_id()) {
      thread.detach();
    } else {
      thread.join();
    }
  }
}

}  // namespace tessera::internal
