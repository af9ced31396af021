#include <unistd.h>

#include <bit>
#include <cerrno>
#include <chrono>
#include <filesystem>
#include <fstream>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_format.h"
#include "tessera/base/atomic_file.h"
#include "tessera/base/status.h"
#include "tessera/train/logger.h"
#include "tessera/train/logging/event.pb.h"

namespace tessera {
namespace {

using internal::tensorboard::Event;

double Now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

template <typename T>
std::string BytesOf(T number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

// In a TFRecord, the length and the data are each followed by this masked CRC32C.
std::string WithChecksum(const std::string& bytes) {
  return bytes +
         BytesOf(std::rotr(static_cast<uint32_t>(absl::ComputeCrc32c(bytes)), 15) + 0xA282EAD8);
}

class TensorBoardLogger final : public Logger {
 public:
  absl::Status Open(const std::string& folder) override {
    std::error_code ignored_error;
    std::filesystem::create_directories(folder, ignored_error);
    // TensorBoard reads a folder's files in the order of their names.
    path_ = absl::StrFormat("%s/events.out.tfevents.%.6f.%d", folder, Now(), getpid());
    file_ = std::ofstream(path_, std::ios::binary);
    Event event;
    event.set_file_version("brain.Event:2");
    return Write(event);
  }

  absl::Status Log(int64_t step, const Scalars& scalars) override {
    if (path_.empty())
      return internal::Refused("The TensorBoard logger has no folder. Call Open first.");
    Event event;
    event.set_step(step);
    for (const auto& [name, number] : scalars) {
      auto& value = *event.mutable_summary()->add_value();
      value.set_tag(name);
      value.set_simple_value(static_cast<float>(number));
    }
    return Write(event);
  }

  // When TensorBoard reads a session-start event, it drops the earlier events from that step on.
  absl::Status RewindTo(int64_t step, int64_t) override {
    constexpr int kSessionStart = 1;
    Event event;
    event.set_step(step + 1);
    event.mutable_session_log()->set_status(kSessionStart);
    return Write(event);
  }

 private:
  absl::Status Write(Event& event) {
    event.set_wall_time(Now());
    const std::string bytes = event.SerializeAsString();
    file_ << WithChecksum(BytesOf(uint64_t{bytes.size()})) + WithChecksum(bytes) << std::flush;
    return file_ ? absl::OkStatus() : internal::At(path_, internal::WriteError(errno));
  }

  std::string path_;
  std::ofstream file_;
};

}  // namespace

std::shared_ptr<Logger> MakeTensorBoardLogger() { return std::make_shared<TensorBoardLogger>(); }

}  // namespace tessera
