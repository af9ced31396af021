#include "tessera/ops/attention/ops.h"

#include <cmath>

#include "tessera/ops/attention/lowering.h"
#include "tessera/ops/define.h"
#include "tessera/ops/shape_rules.h"

namespace tessera::internal {
namespace {

// The backward pass. It recomputes the attention weights for one block of queries at a time, so
// that, as in the forward pass, memory use is linear in the sequence lengths.
class AttentionGradient {
 public:
  AttentionGradient(const GradientContext& c, const AttentionParams& p)
      : c_(c),
        p_(p),
        shape_(c.inputs[0].shape()),
        key_count_(c.inputs[1].shape()[2]),
        positions_(Range(0, key_count_, 1, DType::kInt64)),
        lengths_(p.has_lengths ? Reshape(c.inputs.back(), {-1, 1, 1, 1})
                               : Fill({}, key_count_, DType::kInt64)),
        keys_(WithinLength(c.inputs[1])),
        values_(WithinLength(c.inputs[2])) {}

  Gradients Run() {
    Gradients gradients;
    for (const Tensor& input : c_.inputs.first(3)) gradients.push_back(ZerosLike(input));
    if (c_.dy().shape().num_elements() == 0 || key_count_ == 0) return gradients;

    constexpr int64_t kBlock = 256;
    for (int64_t first = 0; first < shape_[2]; first += kBlock) {
      AddBlock(first, std::min(kBlock, shape_[2] - first));
    }
    const DType dtype = c_.dy().dtype();
    gradients = {Concat(of_queries_, 2), of_keys_, of_values_};
    if (!of_mask_.empty()) {
      gradients.push_back(c_.inputs[3].shape()[2] == 1 ? AddN(of_mask_) : Concat(of_mask_, 2));
    }
    for (Tensor& gradient : gradients) gradient = CastIfNeeded(gradient, dtype);
    return gradients;
  }

 private:
  Tensor WithinLength(const Tensor& x) const {
    if (!p_.has_lengths) return Widen(x);
    return Select(ExpandDims(positions_, 1) < lengths_, Widen(x), 0);
  }

  static Tensor Rows(const Tensor& x, int64_t first, int64_t count) {
    return x.shape()[2] == 1 ? x : Slice(x, {0, 0, first, 0}, {-1, -1, count, -1});
  }
  // For grouped-query attention: Grouped merges the query heads that share a key head into one head
  // with more queries, and Ungrouped splits them again.
  Tensor Grouped(const Tensor& x) const {
    return Reshape(x, {shape_[0], keys_.shape()[1], -1, x.shape()[3]});
  }
  Tensor Ungrouped(const Tensor& x) const {
    return Reshape(x, {shape_[0], shape_[1], -1, x.shape()[3]});
  }

  Tensor Weights(const Tensor& queries, const Tensor& mask, int64_t first, int64_t count) const {
    Tensor scores = Ungrouped(MatMul(queries, keys_, {.transpose_b = true})) * p_.scale;
    Tensor is_seen = positions_ < lengths_;
    if (p_.causal) {
      const Tensor rows = ExpandDims(Range(first, first + count, 1, DType::kInt64), 1);
      const Tensor own =
          p_.queries_are_last ? rows + (lengths_ - shape_[2]) : rows + p_.query_offset;
      is_seen = LogicalAnd(is_seen, positions_ <= own);
    }
    if (!mask.is_null() && mask.dtype() == DType::kBool) {
      is_seen = LogicalAnd(is_seen, mask);
    } else if (!mask.is_null()) {
      scores = std::move(scores) + Widen(mask);
    }
    scores = Select(is_seen, std::move(scores), -INFINITY);
    const Tensor sees_nothing = Equal(Max(scores, {-1}, true), -INFINITY);
    return Grouped(Select(sees_nothing, 0, Softmax(Select(sees_nothing, 0, scores))));
  }

  void AddBlock(int64_t first, int64_t count) {
    const Tensor queries = Grouped(Widen(Rows(c_.inputs[0], first, count)));
    const Tensor dy = Grouped(Widen(Rows(c_.dy(), first, count)));
    const Tensor mask = p_.has_mask ? Rows(c_.inputs[3], first, count) : Tensor();
    const Tensor weights = Weights(queries, mask, first, count);
    const Tensor of_weights = MatMul(dy, values_, {.transpose_b = true});
    const Tensor of_scores = (of_weights - Sum(of_weights * weights, {-1}, true)) * weights;
    const auto add = [](Tensor& sum, const Tensor& term) {
      sum = sum.is_null() ? term : std::move(sum) + term;
    };
    of_queries_.push_back(Ungrouped(MatMul(of_scores, keys_)) * p_.scale);
    add(of_keys_, MatMul(of_scores, queries, {.transpose_a = true}) * p_.scale);
    add(of_values_, MatMul(weights, dy, {.transpose_a = true}));
    if (p_.has_mask && c_.needed[3]) {
      of_mask_.push_back(SumToShape(Ungrouped(of_scores), mask.shape()));
    }
  }

  const GradientContext& c_;
  const AttentionParams& p_;
  const Shape shape_;
  const int64_t key_count_;
  const Tensor positions_;
  const Tensor lengths_;
  const Tensor keys_;
  const Tensor values_;
  std::vector<Tensor> of_queries_;
  Tensor of_keys_;
  Tensor of_values_;
  std::vector<Tensor> of_mask_;
};

struct AttentionOp : BuiltInOp {
  using Params = AttentionParams;
  static constexpr OpDef kDef = {
      .name = "Attention", .min_inputs = 3, .max_inputs = 5, .dtypes = kFloatingTypes};

  static absl::Status Infer(ShapeContext& c, const Params&) {
    Ints dims = DimsOf(c.input(0).shape);
    dims.back() = c.input(2).shape[3];
    return c.AddOutput(c.input(0).dtype, Shape(dims));
  }
  static size_t Scratch(auto target, const KernelContext& c, const Params&) {
    return AttentionScratch(target, c);
  }
  static absl::Status Run(auto target, const KernelContext& c, const Params& p) {
    return Attend(target, p, c);
  }
  static hlo::Value Lower(const Lowering& c, const Params& p) { return hlo::LowerAttention(c, p); }
  static Gradients Gradient(const GradientContext& c, const Params& p) {
    return AttentionGradient(c, p).Run();
  }
};

}  // namespace

Tensor FusedAttention(Inputs inputs, const AttentionParams& params) {
  return Call<AttentionOp>(inputs, params);
}

}  // namespace tessera::internal
