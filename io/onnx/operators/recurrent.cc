// RNN, GRU and LSTM, unrolled over the time steps.
#include "tessera/io/onnx/operators/operator.h"

namespace tessera::internal::onnx {
namespace {

// The weights of one direction. Each gate has `width` rows of `recurrence`.
struct Cell {
  Tensor Gate(const Tensor& all, int gate, int count = 1) const {
    return Narrow(all, 1, gate * width, count * width);
  }
  // The hidden state's contribution to `count` gates, starting at `gate`.
  Tensor RecurrentTerm(const Tensor& hidden, int gate, int count) const {
    Tensor y =
        MatMul(hidden, Narrow(recurrence, 0, gate * width, count * width), {.transpose_b = true});
    return bias.is_null() ? y : std::move(y) + Gate(bias, gate, count);
  }

  int64_t width;
  Tensor recurrence;
  Tensor bias;
  Tensor peepholes;
  bool linear_before_reset;
  bool uses_relu;
};

// The hidden state and, for an LSTM, the cell state.
using CellState = std::vector<Tensor>;

CellState RnnStep(const Cell& cell, const Tensor& x, const CellState& state) {
  return {(cell.uses_relu ? Relu : Tanh)(x + cell.RecurrentTerm(state[0], 0, 1))};
}

CellState GruStep(const Cell& cell, const Tensor& x, const CellState& state) {
  const Tensor& hidden = state[0];
  const Tensor gates = Sigmoid(cell.Gate(x, 0, 2) + cell.RecurrentTerm(hidden, 0, 2));
  const Tensor update = cell.Gate(gates, 0);
  const Tensor reset = cell.Gate(gates, 1);
  const Tensor past = cell.linear_before_reset ? reset * cell.RecurrentTerm(hidden, 2, 1)
                                               : cell.RecurrentTerm(reset * hidden, 2, 1);
  return {(1 - update) * Tanh(cell.Gate(x, 2) + past) + update * hidden};
}

CellState LstmStep(const Cell& cell, const Tensor& x, const CellState& state) {
  const Tensor all = x + cell.RecurrentTerm(state[0], 0, 4);
  const auto gate = [&](int index, const Tensor& memory) {
    if (cell.peepholes.is_null()) return Sigmoid(cell.Gate(all, index));
    return Sigmoid(cell.Gate(all, index) + cell.Gate(cell.peepholes, index) * memory);
  };
  const Tensor memory = gate(2, state[1]) * state[1] + gate(0, state[1]) * Tanh(cell.Gate(all, 3));
  return {gate(1, memory) * Tanh(memory), memory};
}

using StepFunction = CellState (*)(const Cell&, const Tensor&, const CellState&);

// Returns the hidden states of all steps as [steps, batch, width], followed by the final value of
// each entry of the CellState.
std::vector<Tensor> RunDirection(const Node& n, StepFunction step, int gates, const Tensor& x,
                                 int64_t direction, bool backward) {
  const int64_t width = n.shape(2)[2];
  const auto own = [&](size_t i, int axis) {
    return n.has(i) ? Gather(n[i], Constant(direction), axis) : Tensor();
  };
  const auto own_row = [&](size_t i) { return n.has(i) ? ExpandDims(own(i, 0), 0) : Tensor(); };
  Cell cell = {width,
               own(2, 0),
               {},
               own_row(7),
               n.Flag("linear_before_reset"),
               n.Text("activations").starts_with("Relu")};
  Tensor inputs = MatMul(x, own(1, 0), {.transpose_b = true});
  if (n.has(3)) {
    inputs = std::move(inputs) + cell.Gate(own_row(3), 0, gates);
    cell.bias = cell.Gate(own_row(3), gates, gates);
  }
  CellState state;
  for (size_t i = 5; i < (gates == 4 ? 7 : 6); ++i) {
    state.push_back(n.has(i) ? own(i, n.Flag("layout") ? 1 : 0)
                             : Fill({x.shape()[1], width}, 0, n.dtype()));
  }
  const Tensor lengths = n.has(4) ? ExpandDims(n[4], 1) : Tensor();
  const int64_t steps = x.shape()[0];
  std::vector<Tensor> hidden(steps);
  for (int64_t i = 0; i < steps; ++i) {
    const int64_t t = backward ? steps - 1 - i : i;
    const CellState next = step(cell, Squeeze(Narrow(inputs, 0, t, 1), {0}), state);
    if (IsFailed(next[0])) return std::vector<Tensor>(state.size() + 1, next[0]);
    hidden[t] = n.has(4) ? Select(lengths > t, next[0], 0) : next[0];
    for (size_t j = 0; j < state.size(); ++j) {
      state[j] = n.has(4) ? Select(lengths > t, next[j], state[j]) : next[j];
    }
  }
  state.insert(state.begin(), Stack(hidden));
  return state;
}

template <StepFunction kStep, int kGates>
Result Recurrent(const Node& n) {
  const std::string direction = n.Text("direction");
  const int64_t directions = direction == "bidirectional" ? 2 : 1;
  const int64_t width = n.shape(2)[2];
  if (n.rank() != 3 || n.shape().num_elements() == 0 ||
      n.shape(2) != Shape{directions, kGates * width, width}) {
    return Invalid("the shapes do not match. Give an input of rank 3 with elements, and an R of [",
                   directions, ", ", kGates, " hidden_size, hidden_size].");
  }
  const bool batch_first = n.Flag("layout");
  const Tensor x = batch_first ? MoveAxis(n[0], 1, 0) : n[0];
  std::vector<std::vector<Tensor>> parts;
  for (int64_t d = 0; d < directions; ++d) {
    const auto results = RunDirection(n, kStep, kGates, x, d, d == 1 || direction == "reverse");
    parts.resize(results.size());
    for (size_t i = 0; i < results.size(); ++i) parts[i].push_back(results[i]);
  }
  const Tensor all = Stack(parts[0], 1);
  std::vector<Tensor> outputs = {batch_first ? MoveAxis(all, 2, 0) : all};
  for (size_t i = 1; i < parts.size(); ++i) outputs.push_back(Stack(parts[i], batch_first ? 1 : 0));
  return outputs;
}

}  // namespace

Operators RecurrentOperators() {
  // A bidirectional node names its activations twice.
  const auto attributes = [](std::string_view activations, std::vector<AttributeRule> own) {
    own.insert(own.end(), {{"activations", AttributeRule::Kind::kTexts, false, activations},
                           TextAttr("direction", "forward|reverse|bidirectional"),
                           IntAttr("hidden_size"),
                           IntAttr("layout")});
    return own;
  };
  const auto of_gru =
      attributes("Sigmoid,Tanh|Sigmoid,Tanh,Sigmoid,Tanh", {IntAttr("linear_before_reset")});
  const auto of_lstm = attributes("Sigmoid,Tanh,Tanh|Sigmoid,Tanh,Tanh,Sigmoid,Tanh,Tanh",
                                  {{"input_forget", AttributeRule::Kind::kInt, false, "0"}});
  const auto of_rnn = attributes("Tanh|Tanh,Tanh|Relu|Relu,Relu", {});
  return {{"GRU", Recurrent<GruStep, 3>, {3, 6}, of_gru, {}, 2, 7},
          {"LSTM", Recurrent<LstmStep, 4>, {3, 8}, of_lstm, {}, 3, 7},
          {"RNN", Recurrent<RnnStep, 1>, {3, 6}, of_rnn, {}, 2, 7}};
}

}  // namespace tessera::internal::onnx
