#include "tessera/device/pjrt/array_table.h"

#include <algorithm>
#include <cstring>

#include "tessera/base/status.h"

namespace tessera::internal::pjrt {
namespace {

uintptr_t AddressToInt(const void* address) { return reinterpret_cast<uintptr_t>(address); }

}  // namespace

ArrayTable::Arrays ArrayTable::Overlapping(uintptr_t begin, size_t bytes) {
  const std::lock_guard lock(mutex_);
  auto first = arrays_.upper_bound(begin);
  if (first != arrays_.begin()) {
    const auto before = std::prev(first);
    if (before->first + before->second.bytes > begin) first = before;
  }
  return {first, arrays_.lower_bound(begin + bytes)};
}

absl::Status ArrayTable::Download(const Arrays& parts, uintptr_t begin, size_t bytes,
                                  void* to) const {
  for (const auto& [start, array] : parts) {
    const uintptr_t first = std::max(start, begin);
    const size_t shared = std::min(start + array.bytes, begin + bytes) - first;
    char* const target = static_cast<char*>(to) + (first - begin);
    if (shared == array.bytes) {
      TESSERA_RETURN_IF_ERROR(client_.Download(array, target));
      continue;
    }
    std::vector<char> whole(array.bytes);
    TESSERA_RETURN_IF_ERROR(client_.Download(array, whole.data()));
    std::memcpy(target, whole.data() + (first - start), shared);
  }
  return absl::OkStatus();
}

absl::StatusOr<Array> ArrayTable::Read(const void* address, size_t bytes,
                                       std::optional<DType> dtype) {
  const uintptr_t begin = AddressToInt(address);
  {
    const std::lock_guard lock(mutex_);
    const auto found = arrays_.find(begin);
    if (found != arrays_.end() && found->second.bytes == bytes &&
        found->second.dtype == dtype.value_or(found->second.dtype)) {
      return found->second;
    }
  }
  const Arrays parts = Overlapping(begin, bytes);
  std::vector<char> contents(bytes);
  TESSERA_RETURN_IF_ERROR(Download(parts, begin, bytes, contents.data()));
  TESSERA_ASSIGN_OR_RETURN(const Array array, client_.Upload(device_, dtype.value_or(DType::kUInt8),
                                                             contents.data(), bytes));
  // Store the assembled array in place of its parts, so that the next read finds it directly. Skip
  // that if the range covers only part of some array, since that array is likelier to be read
  // whole.
  const bool has_whole_parts = std::ranges::all_of(parts, [&](const auto& part) {
    return part.first >= begin && part.first + part.second.bytes <= begin + bytes;
  });
  if (has_whole_parts) TESSERA_RETURN_IF_ERROR(Write(address, array));
  return array;
}

absl::Status ArrayTable::CopyToHost(void* to, const void* address, size_t bytes) {
  return Download(Overlapping(AddressToInt(address), bytes), AddressToInt(address), bytes, to);
}

absl::Status ArrayTable::SplitAt(uintptr_t address) {
  const Arrays parts = Overlapping(address, 1);
  if (parts.empty() || parts.begin()->first == address) return absl::OkStatus();
  const auto& [start, array] = *parts.begin();
  std::vector<char> contents(array.bytes);
  TESSERA_RETURN_IF_ERROR(client_.Download(array, contents.data()));
  const size_t cut = address - start;
  TESSERA_ASSIGN_OR_RETURN(Array head,
                           client_.Upload(device_, DType::kUInt8, contents.data(), cut));
  TESSERA_ASSIGN_OR_RETURN(
      Array tail, client_.Upload(device_, DType::kUInt8, contents.data() + cut, array.bytes - cut));
  const std::lock_guard lock(mutex_);
  arrays_[start] = std::move(head);
  arrays_[address] = std::move(tail);
  return absl::OkStatus();
}

absl::Status ArrayTable::Write(const void* address, Array array) {
  const uintptr_t begin = AddressToInt(address);
  const uintptr_t end = begin + array.bytes;
  TESSERA_RETURN_IF_ERROR(SplitAt(begin));
  TESSERA_RETURN_IF_ERROR(SplitAt(end));
  const std::lock_guard lock(mutex_);
  arrays_.erase(arrays_.lower_bound(begin), arrays_.lower_bound(end));
  arrays_[begin] = std::move(array);
  return absl::OkStatus();
}

void ArrayTable::Discard(const void* address, size_t bytes) {
  const std::lock_guard lock(mutex_);
  arrays_.erase(arrays_.lower_bound(AddressToInt(address)),
                arrays_.lower_bound(AddressToInt(address) + bytes));
}

}  // namespace tessera::internal::pjrt
