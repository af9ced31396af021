#include "cli/launch/output.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstring>
#include <utility>

#include "tessera/base/status.h"

namespace tessera::cli {
namespace {

constexpr size_t kLongestLine = size_t{1} << 16;
constexpr size_t kFullBytes = size_t{1} << 20;
constexpr size_t kMaxBytes = size_t{64} << 20;

bool IsWritable(int descriptor) {
  pollfd watched = {descriptor, POLLOUT, 0};
  return poll(&watched, 1, 0) > 0;
}

}  // namespace

bool OutputQueue::is_full() const { return queued_bytes_ >= kFullBytes; }

bool OutputQueue::is_closed() const { return error_ == EPIPE; }

void OutputQueue::Add(std::string_view line) {
  if (queued_bytes_ >= kMaxBytes) {
    lost_bytes_ += line.size();
    return;
  }
  if (chunks_.empty() || chunks_.back().size() + line.size() > PIPE_BUF) chunks_.emplace_back();
  chunks_.back() += line;
  queued_bytes_ += line.size();
}

void OutputQueue::DropFirstChunk() {
  lost_bytes_ += chunks_.front().size();
  queued_bytes_ -= chunks_.front().size();
  chunks_.pop_front();
}

void OutputQueue::Write() {
  while (!chunks_.empty() && IsWritable(descriptor_)) {
    std::string& chunk = chunks_.front();
    const ssize_t written = write(descriptor_, chunk.data(), chunk.size());
    if (written < 0 && (errno == EINTR || errno == EAGAIN)) return;
    if (written < 0) {
      // A full disk may have room again for the next chunk.
      error_ = errno;
      DropFirstChunk();
      continue;
    }
    queued_bytes_ -= written;
    chunk.erase(0, written);
    if (!chunk.empty()) return;
    chunks_.pop_front();
  }
}

absl::Status OutputQueue::Finish() {
  while (!chunks_.empty()) DropFirstChunk();
  if (lost_bytes_ == 0) return absl::OkStatus();
  return internal::Error(absl::StatusCode::kDataLoss, lost_bytes_, " bytes of the ranks' ", name_,
                         " were lost: ", error_ != 0 ? std::strerror(error_) : "nobody read them",
                         ". Send it to a file with room, or to a program that reads it all.");
}

bool RankPipe::Read() {
  if (descriptor_ < 0) return false;
  char chunk[1 << 14];
  const ssize_t count = read(descriptor_, chunk, sizeof(chunk));
  if (count == 0) Close();
  if (count <= 0) return false;
  text_.append(chunk, count);
  QueueLines();
  if (text_.size() > kLongestLine) {
    text_ += '\n';
    QueueLines();
  }
  return true;
}

void RankPipe::Close() {
  if (descriptor_ < 0) return;
  close(std::exchange(descriptor_, -1));
  if (!text_.empty()) text_ += '\n';
  QueueLines();
}

void RankPipe::QueueLines() {
  size_t begin = 0;
  for (size_t end = text_.find('\n'); end != std::string::npos; end = text_.find('\n', begin)) {
    queue_.Add(label_ + text_.substr(begin, end + 1 - begin));
    begin = end + 1;
  }
  text_.erase(0, begin);
}

}  // namespace tessera::cli
