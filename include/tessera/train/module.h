#pragma once

#include <string>
#include <string_view>

#include "tessera/internal/forward.h"
#include "tessera/train/parameter.h"

#pragma GCC visibility push(default)
namespace tessera {

// A set of named parameters, and the base class of layers and models. Copies share the parameters.
class Module {
 public:
  const Parameters& parameters() const { return parameters_; }

  // Gives a value to each parameter that has none, on `device` or else on CPU:0. The same seed
  // gives the same bits.
  absl::Status Initialize(Context& context, uint64_t seed = 0) const;
  absl::Status Initialize(Context& context, uint64_t seed, std::string_view device) const;
  absl::Status MoveTo(Context& context, std::string_view device,
                      std::optional<DType> dtype = {}) const;

 protected:
  // Both overloads return their argument, so that they can initialize a member:
  // `Linear head_ = Register("head", Linear(8, 2));`
  Parameter Register(std::string name, Parameter parameter);
  template <std::derived_from<Module> Child>
  Child Register(std::string_view name, Child child) {
    RegisterAll(name, child);
    return child;
  }

 private:
  friend class internal::Restoration;

  void RegisterAll(std::string_view prefix, const Module& child);

  Parameters parameters_;
  // The additional names of parameters that were registered more than once (tied weights).
  Parameters aliases_;
};

}  // namespace tessera
#pragma GCC visibility pop
