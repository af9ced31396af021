// Forwards the ranks' output without ever blocking on its reader.
#pragma once

#include <cstddef>
#include <deque>
#include <string>

#include "absl/status/status.h"

namespace tessera::cli {

// The lines that are waiting to be written to the launcher's standard output or standard error.
class OutputQueue {
 public:
  OutputQueue(int descriptor, std::string name) : descriptor_(descriptor), name_(std::move(name)) {}

  int descriptor() const { return descriptor_; }
  bool is_empty() const { return chunks_.empty(); }
  // While the queue is full, the caller should not read the ranks' pipes, so that the ranks block.
  bool is_full() const;
  // Whether the reading end of the descriptor has been closed.
  bool is_closed() const;

  // Drops the line if the queue has grown far beyond full.
  void Add(std::string_view line);
  // Writes as much as the descriptor accepts without blocking.
  void Write();
  // Discards what is still queued. Fails if any output was lost, now or earlier.
  absl::Status Finish();

 private:
  void DropFirstChunk();

  const int descriptor_;
  const std::string name_;
  // Each chunk holds whole lines, so that two queues that write to one pipe do not mix their lines.
  std::deque<std::string> chunks_;
  size_t queued_bytes_ = 0;
  size_t lost_bytes_ = 0;
  int error_ = 0;
};

// The reading end of the pipe from a rank's standard output or standard error.
class RankPipe {
 public:
  RankPipe(int descriptor, OutputQueue& queue, std::string label)
      : descriptor_(descriptor), queue_(queue), label_(std::move(label)) {}

  // -1 once the pipe is closed.
  int descriptor() const { return descriptor_; }
  OutputQueue& queue() const { return queue_; }

  // Reads once, and queues the complete lines. Returns whether any bytes were read.
  bool Read();
  // Closes the pipe, and queues an unfinished last line.
  void Close();

 private:
  void QueueLines();

  int descriptor_;
  OutputQueue& queue_;
  const std::string label_;
  std::string text_;
};

}  // namespace tessera::cli
