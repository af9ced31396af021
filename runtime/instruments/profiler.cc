#include "tessera/embed/profiler.h"

#include <unistd.h>

#include <deque>
#include <map>

#include "absl/strings/str_format.h"
#include "tessera/base/atomic_file.h"
#include "tessera/base/fork.h"
#include "tessera/base/status.h"
#include "tessera/base/text_file.h"
#include "tessera/device/cuda/nvtx.h"
#include "tessera/runtime/runtime.h"

namespace tessera {
namespace internal {
namespace {

using Clock = std::chrono::steady_clock;

std::string JsonString(std::string_view text) {
  std::string json = "\"";
  for (const unsigned char letter : text) {
    json += letter < 0x20 || letter == '"' || letter == '\\'
                ? absl::StrFormat("\\u%04x", letter)
                : std::string(1, static_cast<char>(letter));
  }
  return json + "\"";
}

// A point in time on the host's clock and, if the stream has a timer, on the stream's clock.
struct TimeSample {
  static TimeSample Now(Device& device) {
    StreamTimer* timer = device.backend().timer();
    return {Clock::now(), timer != nullptr ? timer->RecordTime() : nullptr};
  }

  double MicrosecondsSince(const TimeSample& earlier) const {
    if (stamp != nullptr && earlier.stamp != nullptr) {
      if (const absl::StatusOr<double> seconds = stamp->SecondsSince(*earlier.stamp); seconds.ok())
        return *seconds * 1e6;
    }
    return std::chrono::duration<double, std::micro>(host - earlier.host).count();
  }

  Clock::time_point host;
  std::shared_ptr<Timestamp> stamp{};
};

}  // namespace

class Timeline final : public Instrument, public std::enable_shared_from_this<Timeline> {
 public:
  Timeline(std::shared_ptr<Runtime> of, int64_t max_events)
      : runtime(std::move(of)), max_events_(max_events) {}

  void AddTrack(Device& device) {
    device.stream().Synchronize().IgnoreError();
    TimeSample origin = TimeSample::Now(device);
    const std::lock_guard lock(mutex_);
    tracks_.try_emplace(&device, &device, static_cast<int>(tracks_.size()) + 1, std::move(origin));
  }

  Ending Begin(Activity activity, Device& device, std::string_view name) override {
    PushNvtxRange(absl::StrCat(name, " on ", device.title()));
    if (!HasRoom(device)) return PopNvtxRange;
    const char* category = activity == Activity::kCopy     ? "copy"
                           : activity == Activity::kLaunch ? "op"
                                                           : "collective";
    return [self = shared_from_this(), entry = Entry{&device, category, std::string(name),
                                                     TimeSample::Now(device)}]() mutable {
      entry.end = TimeSample::Now(*entry.device);
      // Work on a timed stream shares one row of the trace. On a CPU, callers run concurrently, so
      // each thread gets its own row.
      entry.thread = entry.end.stamp != nullptr ? 0 : gettid();
      self->Add(std::move(entry));
      PopNvtxRange();
    };
  }

  void Waited(Device& device, std::string_view name, Clock::time_point since) override {
    if (HasRoom(device))
      Add({&device, kWait, absl::StrCat(name, " waits"), {since}, {Clock::now()}});
  }

  absl::Status Save(const std::string& path) {
    std::unique_lock lock(mutex_);
    const std::deque<Entry> entries = entries_;
    const std::map<Device*, Track> tracks = tracks_;
    lock.unlock();
    AtomicFile file(path);
    file.Write(absl::StrFormat(R"({"otherData":{"dropped_events":%d},"traceEvents":[)",
                               std::max<int64_t>(0, events_seen_ - max_events_)));
    const char* separator = "\n";
    for (const auto& [device, track] : tracks) {
      file.Write(absl::StrFormat(
          R"(%s{"ph":"M","name":"process_name","pid":%d,"args":{"name":%s}})",
          std::exchange(separator, ",\n"), track.number, JsonString(device->title())));
    }
    std::string text;
    for (size_t id = 0; id < entries.size(); ++id) {
      Append(entries[id], id, tracks.at(entries[id].device), text);
      if (text.size() < 1 << 16) continue;
      file.Write(text);
      text.clear();
    }
    file.Write(text + "\n]}\n");
    return file.Commit();
  }

  const std::shared_ptr<Runtime> runtime;
  const ProcessStamp process;

 private:
  static constexpr std::string_view kWait = "wait";

  struct Track {
    DeviceRef device;
    int number;
    TimeSample origin;
  };
  struct Entry {
    Device* device;
    std::string_view category;
    std::string name;
    TimeSample begin;
    TimeSample end{};
    int thread = 0;
    int64_t allocated = 0;
    int64_t reserved = 0;
  };

  bool HasRoom(Device& device) {
    if (events_seen_++ >= max_events_) return false;
    std::unique_lock lock(mutex_);
    const bool known = tracks_.contains(&device);
    lock.unlock();
    if (!known) AddTrack(device);
    return true;
  }

  void Add(Entry entry) {
    const PoolStats stats = entry.device->pool().Stats();
    entry.allocated = stats.current(PoolStats::kAllocatedBytes);
    entry.reserved = stats.current(PoolStats::kReservedBytes);
    const std::lock_guard lock(mutex_);
    entries_.push_back(std::move(entry));
  }

  void Append(const Entry& entry, size_t id, const Track& track, std::string& text) const {
    const double begin = std::max(
        0.0, track.origin.MicrosecondsSince(start_) + entry.begin.MicrosecondsSince(track.origin));
    const double length = entry.end.MicrosecondsSince(entry.begin);
    const std::string event = absl::StrFormat(
        ",\n"
        R"({"name":%s,"cat":"%s","pid":%d,"tid":%d,)",
        JsonString(entry.name), entry.category, track.number,
        entry.thread == 0 ? track.number : entry.thread);
    if (entry.category == kWait) {
      // Waits may overlap, which the trace format allows only for async events, with an id.
      absl::StrAppendFormat(&text, R"(%s"ph":"b","id2":{"local":"%d"},"ts":%.3f})", event, id,
                            begin);
      absl::StrAppendFormat(&text, R"(%s"ph":"e","id2":{"local":"%d"},"ts":%.3f})", event, id,
                            begin + length);
      return;
    }
    absl::StrAppendFormat(&text, R"(%s"ph":"X","ts":%.3f,"dur":%.3f})", event, begin, length);
    absl::StrAppendFormat(
        &text,
        ",\n"
        R"({"name":"memory","pid":%d,"ph":"C","ts":%.3f,"args":{"allocated":%d,"reserved":%d}})",
        track.number, begin + length, entry.allocated, entry.reserved);
  }

  const int64_t max_events_;
  const TimeSample start_ = {Clock::now()};
  std::atomic<int64_t> events_seen_ = 0;
  std::mutex mutex_;
  std::map<Device*, Track> tracks_ ABSL_GUARDED_BY(mutex_);
  std::deque<Entry> entries_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace internal

absl::StatusOr<std::unique_ptr<Profiler>> Profiler::Start(Context& context,
                                                          const ProfilerOptions& options) {
  if (options.max_events < 0)
    return internal::Invalid("max_events is ", options.max_events, ". Give 0 or more.");
  TESSERA_ASSIGN_OR_RETURN(const auto runtime, internal::RuntimeOf(context));
  auto timeline = std::make_shared<internal::Timeline>(runtime, options.max_events);
  for (const internal::DeviceRef& device : runtime->devices()) timeline->AddTrack(*device);
  runtime->instruments.Add(timeline);
  return std::unique_ptr<Profiler>(new Profiler(timeline));
}

Profiler::~Profiler() { timeline_->runtime->instruments.Remove(timeline_); }

absl::Status Profiler::Save(const std::string& path) const {
  if (timeline_->process.forked()) return internal::ForkedError();
  return internal::At(path, timeline_->Save(internal::UserPath(path)));
}

}  // namespace tessera
