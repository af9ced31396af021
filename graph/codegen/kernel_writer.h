// The text of one generated kernel, and its operands.
#pragma once

#include <string>
#include <vector>

#include "tessera/graph/codegen/fusion_groups.h"
#include "tessera/graph/codegen/generated_kernel.h"

namespace tessera::internal {

struct LaunchShape {
  int64_t blocks;
  int threads;
  int64_t shared_bytes = 0;
  int blocks_on_sm = 1;  // The compiler limits registers so that this many blocks fit on an SM.
  std::optional<TileOperands> tile{};
};

class KernelWriter {
 public:
  // `is_read_only` says for each value whether no kernel of the graph writes its memory.
  KernelWriter(const Graph& graph, const std::vector<bool>& is_read_only, ValueIds outputs)
      : graph_(graph), is_read_only_(is_read_only), outputs_(std::move(outputs)) {}

  const Graph& graph() const { return graph_; }
  const Value& value(ValueId id) const { return graph_.values[id]; }
  std::string_view TypeOf(ValueId id) const { return TypeNameOf(value(id).dtype); }
  bool IsReadOnlyValue(ValueId id) const {
    return id < std::ssize(is_read_only_) && is_read_only_[id];
  }

  // Expressions for an operand's address or, for a host scalar, its value. An input gets its slot
  // when it is first asked for.
  std::string Input(ValueId id);
  std::string Output(ValueId id) const;
  // Adds an input that is found by its position: one that the kernel updates, or that is described
  // to TMA. Call this before any call of Input. If the kernel also loads the value, the value gets
  // a second slot, which tells the memory plan that it must not be overwritten.
  void AddLeadingInput(ValueId id) {
    inputs_.push_back(id);
    ++leading_inputs_;
  }

  // `body` must wait for earlier kernels before it reads their results or writes its own.
  // The group's ops give the kernel its name.
  Node Finish(const FusionGroup& group, const std::string& body, LaunchShape shape,
              Overwrites overwrites = Overwrites::kNone) const;

 private:
  std::string Prefetches() const;

  const Graph& graph_;
  const std::vector<bool>& is_read_only_;
  const ValueIds outputs_;
  ValueIds inputs_;
  int leading_inputs_ = 0;
};

}  // namespace tessera::internal
