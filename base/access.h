// Gives tessera's internal code access to the private members of public classes.
#pragma once

#include <utility>

namespace tessera::internal {

// A public class opts in by declaring Access a friend and naming its private member `state_`.
struct Access {
  template <typename Handle>
  static constexpr auto& State(Handle& handle) {
    return handle.state_;
  }

  template <typename Handle, typename... Arguments>
  static Handle Make(Arguments&&... arguments) {
    return Handle(std::forward<Arguments>(arguments)...);
  }
};

template <typename Handle>
constexpr auto& StateOf(Handle& handle) {
  return Access::State(handle);
}

}  // namespace tessera::internal
