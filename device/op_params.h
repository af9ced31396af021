#pragma once

#include <memory>
#include <string>
#include <typeinfo>

#include "tessera/runtime/op_def.h"

namespace tessera::internal {

// An op's arguments that are not tensors. A built-in op has a typed struct, and an app's op has
// Attrs. An eager call keeps them on its stack; whatever runs or records the call later clones
// them.
class Params {
 public:
  virtual ~Params() = default;

  virtual std::shared_ptr<const Params> Clone() const = 0;
  // The `attrs` of the op's shape and kernel contexts. Empty for a built-in op.
  virtual const Attrs& attrs() const;
  // How many outputs the call has, even if it fails before its shape rule.
  virtual int64_t OutputCount(const OpDef& op) const { return op.outputs; }
  // "axes=[0], keep_dims=true"
  virtual std::string ToString(const OpDef& op) const = 0;

  // Used by graph passes. `Equals` may return false when it cannot tell.
  virtual bool Equals(const Params& other) const { return this == &other; }
  // The fields that the op's attrs name.
  virtual Attrs AsAttrs(const OpDef&) const { return attrs(); }
  // Returns the parameters as a `Fields`, or null if they are of another type.
  template <typename Fields>
  const Fields* As() const {
    return static_cast<const Fields*>(FieldsOfType(typeid(Fields)));
  }

 private:
  virtual const void* FieldsOfType(const std::type_info&) const { return nullptr; }
};

class AttrParams final : public Params {
 public:
  explicit AttrParams(Attrs attrs) : attrs_(std::move(attrs)) {}

  std::shared_ptr<const Params> Clone() const override;
  const Attrs& attrs() const override { return attrs_; }
  int64_t OutputCount(const OpDef& op) const override;
  std::string ToString(const OpDef& op) const override;

 private:
  Attrs attrs_;
};

// For ops without parameters. Cloning the result of NoParams allocates nothing.
const Params& NoParams();
const Attrs& NoAttrs();

std::string FormatAttr(const Attrs::Value& value);

}  // namespace tessera::internal
