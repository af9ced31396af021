// Einsum contracts its operands a pair at a time, each pair as one batched matrix product.
#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "tessera/base/suggest.h"
#include "tessera/ops/array.h"
#include "tessera/ops/composite/compose.h"
#include "tessera/ops/math.h"

namespace tessera {
namespace internal {
namespace {

// The axes that an ellipsis stands for get digits as labels, aligned at the right.
constexpr std::string_view kEllipsisLabels = "76543210";

struct Term {
  int AxisOf(char label) const { return static_cast<int>(labels.find(label)); }
  bool Has(char label) const { return AxisOf(label) >= 0; }
  Ints AxesOf(std::string_view wanted) const {
    Ints axes;
    for (const char label : wanted) axes.push_back(AxisOf(label));
    return axes;
  }
  int64_t SizeOf(std::string_view wanted) const {
    int64_t size = 1;
    for (const char label : wanted) size *= tensor.shape()[AxisOf(label)];
    return size;
  }

  Tensor tensor;
  std::string labels;
};

// Returns one label for each axis of a term. `broadcast_axes` takes the number of letters in the
// term, and returns how many axes its ellipsis covers.
absl::StatusOr<std::string> ParseLabels(std::string_view text,
                                        absl::FunctionRef<int64_t(int64_t)> broadcast_axes) {
  const size_t dots = text.find("...");
  std::string labels(text);
  if (dots != std::string_view::npos) labels.erase(dots, 3);
  if (!std::ranges::all_of(labels, absl::ascii_isalpha)) {
    return Invalid("cannot read ", Quoted(text), ". Use letters, and \"...\" once at most.");
  }
  if (dots == std::string_view::npos) return labels;
  const int64_t count = std::max<int64_t>(0, broadcast_axes(std::ssize(labels)));
  return labels.insert(dots, kEllipsisLabels.substr(kEllipsisLabels.size() - count));
}

// Takes the diagonal of the axes `first` and `second`. The diagonal becomes the last axis.
Term Diagonal(const Term& term, int first, int second) {
  Term result;
  Ints order;
  Ints dims;
  for (int axis = 0; axis < std::ssize(term.labels); ++axis) {
    if (axis == first || axis == second) continue;
    order.push_back(axis);
    dims.push_back(term.tensor.shape()[axis]);
    result.labels += term.labels[axis];
  }
  const int64_t length = term.tensor.shape()[first];
  order.insert(order.end(), {first, second});
  dims.push_back(length * length);
  Ints strides(dims.size(), 1);
  strides.back() = length + 1;
  result.labels += term.labels[first];
  result.tensor = StridedSlice(Reshape(Permuted(term.tensor, order), dims), Ints(dims.size(), 0),
                               dims, strides);
  return result;
}

// Sums over the labels that are not `needed`.
Term SumOthers(const Term& term, std::string_view needed) {
  Term result;
  Ints summed;
  for (const char label : term.labels) {
    if (needed.find(label) == std::string_view::npos) {
      summed.push_back(term.AxisOf(label));
    } else {
      result.labels += label;
    }
  }
  result.tensor = summed.empty() ? term.tensor : Sum(term.tensor, summed);
  return result;
}

class Contraction {
 public:
  absl::StatusOr<Tensor> Run(std::string_view equation, absl::Span<const Tensor> operands) {
    TESSERA_RETURN_IF_ERROR(Parse(equation, operands));
    for (Term& term : terms_) TESSERA_RETURN_IF_ERROR(Normalize(term));
    Term result = SumOthers(terms_[0], NeededAfter(0));
    for (size_t i = 1; i < terms_.size(); ++i) {
      const std::string needed = NeededAfter(i);
      result = Contract(result, SumOthers(terms_[i], needed + result.labels), needed);
    }
    if (IsFailed(result.tensor)) return result.tensor;
    return Identity(Permuted(result.tensor, result.AxesOf(output_)));
  }

 private:
  absl::Status Parse(std::string_view equation, absl::Span<const Tensor> operands) {
    const std::string compact = absl::StrReplaceAll(equation, {{" ", ""}});
    const std::vector<std::string_view> sides = absl::StrSplit(compact, absl::MaxSplits("->", 1));
    const std::vector<std::string_view> inputs = absl::StrSplit(sides[0], ',');
    if (inputs.size() != operands.size()) {
      return Invalid(Quoted(equation), " has ", inputs.size(), " terms. Give as many operands.");
    }
    std::map<char, int> uses;
    int64_t broadcast_axes = 0;
    for (size_t i = 0; i < inputs.size(); ++i) {
      TESSERA_RETURN_IF_ERROR(CheckDType(operands[i], kArithmeticTypes));
      const Shape& shape = operands[i].shape();
      TESSERA_ASSIGN_OR_RETURN(const std::string labels, ParseLabels(inputs[i], [&](int64_t named) {
                                 return shape.rank() - named;
                               }));
      if (std::ssize(labels) != shape.rank()) {
        return Invalid(Quoted(inputs[i]), " does not match operand ", i, ". Name each of its ",
                       shape.rank(), " axes.");
      }
      broadcast_axes = std::max(broadcast_axes, std::ranges::count_if(labels, absl::ascii_isdigit));
      for (int axis = 0; axis < shape.rank(); ++axis) {
        ++uses[labels[axis]];
        TESSERA_RETURN_IF_ERROR(NoteSize(labels[axis], shape[axis]));
      }
      terms_.push_back({operands[i], labels});
    }
    std::string output = sides.size() > 1 ? std::string(sides[1]) : "...";
    for (const auto& [label, count] : uses) {
      if (sides.size() == 1 && count == 1 && absl::ascii_isalpha(label)) output += label;
    }
    TESSERA_ASSIGN_OR_RETURN(output_, ParseLabels(output, [&](int64_t) { return broadcast_axes; }));
    for (const char label : output_) {
      if (!uses.contains(label) || std::ranges::count(output_, label) > 1) {
        return Invalid("the result ", Quoted(output), " has a new or a repeated label. Name only ",
                       "the operands' labels, each once.");
      }
    }
    return absl::OkStatus();
  }

  absl::Status NoteSize(char label, int64_t size) {
    int64_t& known = sizes_.try_emplace(label, size).first->second;
    if (known == 1) known = size;
    if (size == known || size == 1) return absl::OkStatus();
    return Invalid("axes of the sizes ", known, " and ", size, " meet under ",
                   Quoted(absl::ascii_isdigit(label) ? "..." : std::string(1, label)),
                   ". Make them equal, or one of them 1.");
  }

  // Drops the axes that are broadcast, and takes the diagonals of repeated labels.
  absl::Status Normalize(Term& term) const {
    Ints dims;
    std::string labels;
    for (int axis = 0; axis < std::ssize(term.labels); ++axis) {
      if (term.tensor.shape()[axis] != sizes_.at(term.labels[axis])) continue;
      dims.push_back(term.tensor.shape()[axis]);
      labels += term.labels[axis];
    }
    term = {Reshaped(term.tensor, dims), labels};
    for (int axis = 0; axis < std::ssize(term.labels); ++axis) {
      const int first = term.AxisOf(term.labels[axis]);
      if (first == axis) continue;
      term = Diagonal(term, first, axis);
      if (IsFailed(term.tensor)) return term.tensor.status();
      axis = 0;
    }
    return absl::OkStatus();
  }

  std::string NeededAfter(size_t index) const {
    std::string needed = output_;
    for (size_t i = index + 1; i < terms_.size(); ++i) needed += terms_[i].labels;
    return needed;
  }

  Term Contract(const Term& a, const Term& b, std::string_view needed) const {
    if (IsFailed(a.tensor)) return a;
    if (IsFailed(b.tensor)) return b;
    std::string batch;
    std::string inner;
    std::string rows;
    std::string columns;
    for (const char label : a.labels) {
      const bool stays = needed.find(label) != std::string_view::npos;
      std::string& shared = stays ? batch : inner;
      (b.Has(label) ? shared : rows) += label;
    }
    for (const char label : b.labels) {
      if (!a.Has(label)) columns += label;
    }
    const auto as_matrices = [&](const Term& term, const std::string& own) {
      return Reshape(Permuted(term.tensor, term.AxesOf(batch + own + inner)),
                     {term.SizeOf(batch), term.SizeOf(own), term.SizeOf(inner)});
    };
    const std::string labels = batch + rows + columns;
    Ints dims;
    for (const char label : labels) dims.push_back(sizes_.at(label));
    const Tensor product =
        MatMul(as_matrices(a, rows), as_matrices(b, columns), {.transpose_b = true});
    return {Reshape(product, dims), labels};
  }

  std::vector<Term> terms_;
  std::string output_;
  std::map<char, int64_t> sizes_;
};

}  // namespace
}  // namespace internal

Tensor Einsum(std::string_view equation, absl::Span<const Tensor> operands) {
  return internal::Compose("Einsum", internal::Pointers(operands),
                           [&] { return internal::Contraction().Run(equation, operands); });
}

}  // namespace tessera
