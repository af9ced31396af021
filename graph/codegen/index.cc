#include "tessera/graph/codegen/index.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_cat.h"

namespace tessera::internal {
namespace {

int64_t DivideDown(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

}  // namespace

std::string SizeText(int64_t number) { return absl::StrCat("Size(", number, ")"); }

Index Index::Variable(std::string name, int64_t count) {
  Index index;
  if (count > 1) index.terms_.push_back({std::move(name), count, 1});
  return index;
}

Index operator+(Index a, const Index& b) {
  a.constant_ += b.constant_;
  for (const Index::Term& term : b.terms_) {
    const auto place =
        std::ranges::lower_bound(a.terms_, term.variable, {}, &Index::Term::variable);
    if (place == a.terms_.end() || place->variable != term.variable) {
      a.terms_.insert(place, term);
    } else {
      place->factor += term.factor;
    }
  }
  return a;
}

Index operator*(Index index, int64_t factor) {
  if (factor == 0) return {};
  index.constant_ *= factor;
  for (Index::Term& term : index.terms_) term.factor *= factor;
  return index;
}

int64_t Index::lowest() const { return -(*this * -1).highest(); }

int64_t Index::highest() const {
  int64_t highest = constant_;
  for (const Term& term : terms_) highest += std::max<int64_t>(0, term.factor * (term.count - 1));
  return highest;
}

bool Index::MovesInStepsOf(int64_t step) const {
  return std::ranges::all_of(terms_, [&](const Term& term) { return term.factor % step == 0; });
}

std::string Index::ToString() const {
  std::string text;
  for (const Term& term : terms_) {
    absl::StrAppend(&text, term.variable, " * ", SizeText(term.factor), " + ");
  }
  return text + SizeText(constant_);
}

std::pair<Index, Index> Index::Split(int64_t step) const {
  Index high;
  Index low = constant_;
  for (const Term& term : terms_) {
    if (term.factor % step == 0) {
      high.terms_.push_back({term.variable, term.count, term.factor / step});
    } else {
      low.terms_.push_back(term);
    }
  }
  high.constant_ = DivideDown(low.lowest(), step);
  low.constant_ -= high.constant_ * step;
  return {high, low};
}

std::string Statements::Define(const std::string& expression, std::string& section) {
  const auto [entry, is_new] = names_.try_emplace(expression, absl::StrCat("v", names_.size()));
  if (is_new) absl::StrAppend(&section, "  const auto ", entry->second, " = ", expression, ";\n");
  return entry->second;
}

void Statements::Append(const std::string& statement) {
  absl::StrAppend(&arithmetic_, "  ", statement, "\n");
}

std::pair<Index, Index> Statements::Divide(const Index& index, int64_t divisor) {
  const auto [whole, rest] = index.Split(divisor);
  if (rest.highest() < divisor) return {whole, rest};
  // Find the largest `step` that divides the divisor and that the remaining small terms stay below.
  // Those terms cannot carry into the quotient, so they stay affine in the remainder.
  int64_t step = 1;
  int64_t common = divisor;
  for (const Index::Term& term : rest.terms_) {
    common = std::gcd(common, term.factor);
    for (const int64_t candidate : {std::gcd(divisor, term.factor), common}) {
      if (candidate > step && rest.Split(candidate).second.highest() < candidate) step = candidate;
    }
  }
  const auto [steps, within] = rest.Split(step);
  const int64_t each = divisor / step;
  const auto variable = [&](std::string_view operation, int64_t count) {
    return Index::Variable(
        Load(absl::StrCat("int(unsigned(", steps.ToString(), ")", operation, SizeText(each), ")")),
        count);
  };
  const Index quotient = variable(" / ", steps.highest() / each + 1);
  return {whole + quotient, variable(" % ", each) * step + within};
}

Index Statements::Clamp(const Index& index, int64_t count) {
  if (index.lowest() >= 0 && index.highest() < count) return index;
  return Index::Variable(
      Load(absl::StrCat("Clamp(", index.ToString(), ", 0, ", SizeText(count - 1), ")")), count);
}

Index Statements::Offset(const Walk& walk, Index position) {
  Index offset;
  for (int axis = walk.rank - 1; axis > 0; --axis) {
    const auto [outer, own] = Divide(position, walk.dims[axis]);
    offset = offset + own * walk.strides[0][axis];
    position = outer;
  }
  return offset + position * walk.strides[0][0];
}

}  // namespace tessera::internal
