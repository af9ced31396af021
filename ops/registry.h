// The ops that Execute finds by name.
#pragma once

#include <map>
#include <mutex>
#include <string_view>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "tessera/base/fork.h"
#include "tessera/runtime/op_def.h"

namespace tessera::internal {

using OpDefs = std::vector<const OpDef*>;

// Each function returns the ops of one family. Add a new one to OpRegistry::Global too.
OpDefs CombineOps();
OpDefs CompositeArrayOps();
OpDefs CompositeNnOps();
OpDefs ElementwiseOps();
OpDefs FillOps();
OpDefs GeneratorOps();
OpDefs IndexingOps();
OpDefs MovementOps();
OpDefs ProductOps();
OpDefs ReductionOps();
OpDefs RowOps();
OpDefs ScanOps();
OpDefs ViewOps();

// Every method is thread-safe.
class OpRegistry {
 public:
  static OpRegistry& Global();

  explicit OpRegistry(const OpDefs& built_in);

  absl::StatusOr<const OpDef*> Find(std::string_view name) const;
  // An app's op replaces a built-in op of the same name, unless that built-in was in the first
  // release. Adding a built-in op therefore never breaks an app that already uses the name.
  absl::Status Register(const OpDef& op);
  // Sorted by name.
  OpDefs List() const;

 private:
  struct Entry {
    const OpDef* op;
    bool replaceable;
  };

  mutable ForkSafeMutex mutex_;
  std::map<std::string_view, Entry> ops_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tessera::internal
