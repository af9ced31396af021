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
  int blocks_on_sm = 1;  // The compiler leaves the registers for this many.
  std::optional<TileOperands> tile{};
};

class KernelWriter {
 public:
  // `is_steady` says for each value whether no kernel of the graph writes its memory.
  KernelWriter(const Graph& graph, const std::vector<bool>& is_steady, ValueIds outputs)
      : graph_(graph), is_steady_(is_steady), outputs_(std::move(outputs)) {}

  const Graph& graph() const { return graph_; }
  const Value& value(ValueId id) const { return graph_.values[id]; }
  std::string_view TypeOf(ValueId id) const { return TypeNameOf(value(id).dtype); }
  bool IsSteady(ValueId id) const { return id < std::ssize(is_steady_) && is_steady_[id]; }

  // Expressions for an operand's address or, for a host scalar, its value. An input gets its slot
  // when it is first asked for.
  std::string Input(ValueId id);
  std::string Output(ValueId id) const;
  // Before any other input: one that the kernel finds by its position, to update it or to describe
  // it to the copy engine. If it also loads the value, that takes another slot, from which the
  // memory plan sees that the value must not be overwritten.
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
  const std::vector<bool>& is_steady_;
  const ValueIds outputs_;
  ValueIds inputs_;
  int leading_inputs_ = 0;
};

}  // namespace tessera::internal
