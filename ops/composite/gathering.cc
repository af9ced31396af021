// Every gather and scatter here reshapes its table to a matrix, and converts its indices to row
// numbers of that matrix.
#include "tessera/ops/composite/gathering.h"

#include <algorithm>

#include "tessera/ops/composite/compose.h"
#include "tessera/ops/indexing/scatter_ops.h"
#include "tessera/ops/math.h"
#include "tessera/ops/sequence/ops.h"

namespace tessera {
namespace internal {
namespace {

struct Selection {
  Ints matrix;  // The table's shape as a matrix.
  Tensor rows;
  Ints picked;  // The shape of the gathered result, or of the updates.
};

absl::StatusOr<Selection> SelectSlices(const Shape& table, const Tensor& indices,
                                       int64_t batch_dims, NegativeIndices negative) {
  TESSERA_RETURN_IF_ERROR(CheckDType(indices, kIndexTypes));
  const Shape& shape = indices.shape();
  const int64_t depth = shape[-1];
  if (batch_dims < 0 || batch_dims >= shape.rank() || depth > table.rank() - batch_dims ||
      table.dims().first(batch_dims) != shape.dims().first(batch_dims)) {
    return Invalid("the indices do not match the table with ", batch_dims, " batch axes. Give ",
                   "both the same batch axes, and the indices a last axis no longer than the ",
                   "number of the table's other axes.");
  }
  const int64_t indexed = batch_dims + depth;
  OffsetRule rule = {
      .bounds = {}, .strides = {}, .counts_from_end = negative == NegativeIndices::kCountFromEnd};
  for (int64_t axis = batch_dims; axis < indexed; ++axis) {
    rule.bounds.push_back(table[axis]);
    rule.strides.push_back(table.Product(axis + 1, indexed));
  }
  Tensor rows = CheckedOffsets(indices, shape.Product(0, shape.rank() - 1), rule);
  if (const int64_t batch = table.Product(0, batch_dims); batch > 1) {
    const Tensor starts = Range(0, batch, 1, DType::kInt64) * table.Product(batch_dims, indexed);
    const int64_t each = shape.Product(batch_dims, shape.rank() - 1);
    rows = Reshape(Reshape(rows, {batch, each}) + ExpandDims(starts, 1), {batch * each});
  }
  Ints picked = DimsOf(shape);
  picked.pop_back();
  picked.insert(picked.end(), table.dims().begin() + indexed, table.dims().end());
  return Selection{{table.Product(0, indexed), table.Product(indexed, table.rank())}, rows, picked};
}

absl::StatusOr<Selection> SelectElements(const Shape& table, const Tensor& indices,
                                         int64_t given_axis, NegativeIndices negative) {
  TESSERA_RETURN_IF_ERROR(CheckDType(indices, kIndexTypes));
  const int rank = table.rank();
  TESSERA_ASSIGN_OR_RETURN(const int axis, CheckAxis(given_axis, rank));
  const Shape& shape = indices.shape();
  Tensor rows = CheckedIndices(indices, table[axis], negative) * table.Product(axis + 1, rank);
  for (int other = 0; other < rank; ++other) {
    if (shape.rank() != rank || (other != axis && shape[other] > table[other])) {
      return Invalid("the indices do not match the table. Give them its rank, and but for axis ",
                     axis, " no longer axis.");
    }
    if (other == axis || shape[other] == 1) continue;
    const Tensor steps = Range(0, shape[other], 1, DType::kInt64) * table.Product(other + 1, rank);
    rows = std::move(rows) + AlongAxis(steps, other, rank);
  }
  return Selection{{table.num_elements(), 1}, Reshape(rows, {shape.num_elements()}), DimsOf(shape)};
}

absl::StatusOr<Tensor> ReadSelection(const Tensor& table, const absl::StatusOr<Selection>& chosen) {
  TESSERA_RETURN_IF_ERROR(chosen.status());
  return Reshape(Gather(Reshape(table, chosen->matrix), chosen->rows), chosen->picked);
}

absl::StatusOr<Tensor> WriteSelection(const Tensor& table, const absl::StatusOr<Selection>& chosen,
                                      const Tensor& updates, ScatterMode mode) {
  TESSERA_RETURN_IF_ERROR(chosen.status());
  const Shape picked(chosen->picked);
  if (updates.dtype() != table.dtype() || updates.shape() != picked) {
    return Invalid("the updates do not match. Give ", DTypeName(table.dtype()), picked.ToString(),
                   ".");
  }
  const Tensor rows = Reshape(updates, {chosen->rows.shape()[0], chosen->matrix[1]});
  return Reshape(ScatterIntoRows(Reshape(table, chosen->matrix), chosen->rows, rows,
                                 static_cast<Combiner>(mode)),
                 DimsOf(table.shape()));
}

}  // namespace

Tensor CheckedIndices(const Tensor& indices, int64_t length, NegativeIndices negative) {
  const OffsetRule rule = {{length}, {1}, negative == NegativeIndices::kCountFromEnd};
  return Reshaped(CheckedOffsets(indices, indices.shape().num_elements(), rule),
                  DimsOf(indices.shape()));
}

Tensor GatherSlices(const Tensor& table, const Tensor& indices, int64_t batch_dims,
                    NegativeIndices negative) {
  return Compose("GatherNd", {&table, &indices}, [&] {
    return ReadSelection(table, SelectSlices(table.shape(), indices, batch_dims, negative));
  });
}

Tensor GatherAlongAxis(const Tensor& table, const Tensor& indices, int64_t axis,
                       NegativeIndices negative) {
  return Compose("GatherElements", {&table, &indices}, [&] {
    return ReadSelection(table, SelectElements(table.shape(), indices, axis, negative));
  });
}

Tensor ScatterSlices(const Tensor& table, const Tensor& indices, const Tensor& updates,
                     ScatterMode mode, NegativeIndices negative) {
  return Compose("TensorScatter", {&table, &indices, &updates}, [&] {
    return WriteSelection(table, SelectSlices(table.shape(), indices, 0, negative), updates, mode);
  });
}

Tensor ScatterAlongAxis(const Tensor& table, const Tensor& indices, const Tensor& updates,
                        int64_t axis, ScatterMode mode, NegativeIndices negative) {
  return Compose("ScatterElements", {&table, &indices, &updates}, [&] {
    return WriteSelection(table, SelectElements(table.shape(), indices, axis, negative), updates,
                          mode);
  });
}

}  // namespace internal

Tensor GatherNd(const Tensor& table, const Tensor& indices, int64_t batch_dims) {
  return internal::GatherSlices(table, indices, batch_dims, internal::NegativeIndices::kFail);
}

Tensor GatherElements(const Tensor& table, const Tensor& indices, int64_t axis) {
  return internal::GatherAlongAxis(table, indices, axis, internal::NegativeIndices::kFail);
}

Tensor TensorScatter(const Tensor& table, const Tensor& indices, const Tensor& updates,
                     ScatterMode mode) {
  return internal::ScatterSlices(table, indices, updates, mode, internal::NegativeIndices::kFail);
}

Tensor ScatterElements(const Tensor& table, const Tensor& indices, const Tensor& updates,
                       int64_t axis, ScatterMode mode) {
  return internal::ScatterAlongAxis(table, indices, updates, axis, mode,
                                    internal::NegativeIndices::kFail);
}

Tensor ScatterNd(const Tensor& indices, const Tensor& updates, const Shape& shape) {
  return internal::Compose("ScatterNd", {&indices, &updates}, [&] {
    const Tensor zeros = Fill(shape, false, updates.dtype());
    return TensorScatter(zeros, indices, updates, ScatterMode::kAdd);
  });
}

ValuesAndIndices TopK(const Tensor& x, int64_t k, const TopKOptions& options) {
  const Tensor indices = internal::Compose("TopK", {&x}, [&]() -> absl::StatusOr<Tensor> {
    const int rank = x.shape().rank();
    TESSERA_ASSIGN_OR_RETURN(const int axis, internal::CheckAxis(options.axis, rank));
    if (k < 0 || k > x.shape()[axis]) {
      return internal::Invalid("k is ", k, ". Give 0 to ", x.shape()[axis], ", the axis's length.");
    }
    const Tensor rows = internal::MoveAxis(x, axis, rank - 1);
    return internal::MoveAxis(internal::IndicesOfTop(rows, k, options.largest), rank - 1, axis);
  });
  return {GatherElements(x, indices, options.axis), indices};
}

}  // namespace tessera
