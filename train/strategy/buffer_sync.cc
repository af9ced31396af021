#include "tessera/train/strategy/buffer_sync.h"

#include "tessera/autodiff/variable_state.h"
#include "tessera/base/status.h"
#include "tessera/runtime/device_scope.h"
#include "tessera/runtime/execution/thread_state.h"

namespace tessera::internal {

void BufferSync::SetGroup(Context& context, const Group* group) {
  context_ = &context;
  group_ = group;
}

void BufferSync::TakeSnapshots(Watched& watched) {
  watched.snapshots.clear();
  for (const Variable& copy : watched.named.parameter.copies()) {
    watched.snapshots.push_back(StateOf(copy)->Snapshot());
  }
}

void BufferSync::Watch(const Module& model) {
  watched_.clear();
  if (group_ == nullptr) return;
  for (const NamedParameter& named : model.parameters()) {
    if (!named.parameter.trainable()) TakeSnapshots(watched_.emplace_back(named));
  }
}

absl::StatusOr<std::vector<int32_t>> BufferSync::FindSources() const {
  // A trace cannot read which ranks have changed a value, so it broadcasts every value from rank 0.
  if (this_thread.is_tracing()) return std::vector<int32_t>(watched_.size(), 0);
  std::vector<int32_t> sources;
  for (const Watched& watched : watched_) {
    const std::vector<Variable>& copies = watched.named.parameter.copies();
    int32_t source = group_->size();
    for (int i = static_cast<int>(std::min(copies.size(), watched.snapshots.size())); i-- > 0;) {
      const bool is_changed =
          IdentityOf(StateOf(copies[i])->Snapshot()) != IdentityOf(watched.snapshots[i]);
      if (is_changed) source = group_->first_rank() + i;
    }
    sources.push_back(source);
  }
  if (!spans_processes()) return sources;
  const DeviceScope on(*context_, group_->devices()[0]);
  return group_->AllReduce(Constant(sources), MergeOp::kMin).ToVector<int32_t>();
}

absl::Status BufferSync::Broadcast(const Parameter& parameter, int source) const {
  const std::vector<Variable>& copies = parameter.copies();
  std::vector<Tensor> values;
  for (const Variable& copy : copies) {
    const OnDevice there(StateOf(copy)->device.get());
    values.push_back(group_->Broadcast(copy.Read(), source));
  }
  for (size_t i = 0; i < copies.size(); ++i) {
    if (!this_thread.is_tracing()) WaitUntilResolved(values[i]);
    TESSERA_RETURN_IF_ERROR(copies[i].Assign(values[i]));
  }
  return absl::OkStatus();
}

absl::Status BufferSync::Synchronize() {
  if (watched_.empty()) return absl::OkStatus();
  TESSERA_ASSIGN_OR_RETURN(const std::vector<int32_t> sources, FindSources());
  for (size_t i = 0; i < watched_.size(); ++i) {
    if (sources[i] == group_->size()) continue;
    const auto& [name, parameter] = watched_[i].named;
    TESSERA_RETURN_IF_ERROR(At(name, Broadcast(parameter, sources[i])));
    TakeSnapshots(watched_[i]);
  }
  return absl::OkStatus();
}

}  // namespace tessera::internal
