#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tessera::internal {

// The remedy for an unknown word: `Did you mean "x"?` if one choice is close, else the choices.
std::string Suggest(std::string_view word, const std::vector<std::string>& choices);

// `text` in quotes, with control characters escaped and a long tail cut.
std::string Quoted(std::string_view text);

}  // namespace tessera::internal
