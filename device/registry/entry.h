// What one run, or one context of an app, tells the machine's other processes. It is stored as
// JSON, in which a reader ignores the keys that it does not know.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tessera::internal::registry {

struct Slice {
  bool operator==(const Slice&) const = default;
  // The memory that no other slice can count on.
  int64_t held_bytes() const { return std::max(reserve_bytes, used_bytes); }
  bool is_cpu() const { return uuid.empty(); }

  std::string label{};
  // Processes number cards differently, so only the UUID identifies one. The CPU has none.
  std::string physical_device{};
  std::string uuid{};
  bool emulated = false;
  // True while the slice is claimed for a config change that has not been completed.
  bool pending = false;

  // These are as in PhysicalDevice. A run that finds them here need not start CUDA to learn them.
  int64_t device_bytes = 0;
  int64_t device_overhead_bytes = 0;
  int device_sm_count = 0;
  int device_sm_granularity = 0;
  int device_sm_groups = 0;

  int64_t limit_bytes = 0;  // 0 for none.
  int64_t reserve_bytes = 0;
  int sm_count_asked = 0;
  int sm_count = 0;
  std::vector<int> sm_groups{};  // The granted SM groups, numbered as in SmSet.
  std::vector<int> cores{};      // The granted CPU cores.

  int64_t used_bytes = 0;
  int64_t peak_bytes = 0;
  int64_t failed_allocations = 0;
  int64_t busy_microseconds = 0;
};

// A process of a run that uses the card.
struct Member {
  bool operator==(const Member&) const = default;

  int64_t id = 0;
  int64_t used_bytes = 0;
};

// `tessera resize` writes this request into an app's entry, and the app writes its answer into the
// same struct.
struct ResizeRequest {
  bool operator==(const ResizeRequest&) const = default;

  int64_t id = 0;  // 0 if there is none.
  std::string label{};
  int64_t limit_bytes = 0;
  int64_t reserve_bytes = 0;
  bool is_taken = false;
  bool is_answered = false;
  std::string error{};
};

struct Entry {
  bool operator==(const Entry&) const = default;

  int pid = 0;
  std::string process{};
  bool is_run = false;
  std::string mps_folder{};     // The folder of the MPS daemon that the entry needs, if any.
  std::vector<Slice> slices{};  // A run's slice of a card comes first.
  std::vector<Member> members{};
  ResizeRequest resize{};

  std::string path{};  // The file that the entry was read from. Not stored in the JSON.
};

std::string ToText(const Entry& entry);
// Absent if the text is damaged or holds a number that is out of range.
std::optional<Entry> FromText(std::string_view text);

}  // namespace tessera::internal::registry
