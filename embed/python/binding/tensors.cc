// Tensors, variables, and the elementwise ops, which are native so that small ones are quick.
#include <nanobind/ndarray.h>

#include "tessera/embed/python/binding/calls.h"
#include "tessera/nn.h"

namespace tessera::python {
namespace {

// Tensors and numbers are used as they are, and a variable is read. Anything else is converted to a
// tensor with the dtype and device of `beside`.
Operand ToOperand(nb::handle value, nb::handle beside) {
  if (nb::isinstance<Tensor>(value)) return *nb::inst_ptr<Tensor>(value);
  if (PyBool_Check(value.ptr())) return value.ptr() == Py_True;
  if (PyFloat_Check(value.ptr())) return PyFloat_AsDouble(value.ptr());
  if (int64_t number = 0; PyLong_Check(value.ptr()) && nb::try_cast(value, number)) return number;
  return nb::cast<Tensor>(nb::module_::import_("tessera._convert").attr("operand")(value, beside));
}

Tensor CallBinary(Tensor (*op)(Operand, Operand), nb::handle a, nb::handle b) {
  Operand first = ToOperand(a, b);
  Operand second = ToOperand(b, a);
  return Call([&] { return op(std::move(first), std::move(second)); });
}

struct BinaryOp {
  const char* name;
  Tensor (*function)(Operand, Operand);
  const char* method = nullptr;
  const char* reflected_method = nullptr;
};
constexpr BinaryOp kBinaryOps[] = {{"add", Add, "__add__", "__radd__"},
                                   {"subtract", Sub, "__sub__", "__rsub__"},
                                   {"multiply", Mul, "__mul__", "__rmul__"},
                                   {"realdiv", Div},
                                   {"floordiv", FloorDiv, "__floordiv__", "__rfloordiv__"},
                                   {"floormod", FloorMod, "__mod__", "__rmod__"},
                                   {"pow", Pow, "__pow__", "__rpow__"},
                                   {"less", Less, "__lt__"},
                                   {"less_equal", LessEqual, "__le__"},
                                   {"greater", Greater, "__gt__"},
                                   {"greater_equal", GreaterEqual, "__ge__"},
                                   {"logical_and", LogicalAnd, "__and__", "__rand__"},
                                   {"logical_or", LogicalOr, "__or__", "__ror__"},
                                   {"equal", Equal},
                                   {"not_equal", NotEqual},
                                   {"maximum", Maximum},
                                   {"minimum", Minimum},
                                   {"squared_difference", SquaredDifference},
                                   {"atan2", Atan2},
                                   {"truncatediv", TruncateDiv},
                                   {"truncatemod", TruncateMod}};

template <typename T>
void BindShared(nb::class_<T>& type) {
  type.def_prop_ro("dtype", &T::dtype);
  type.def_prop_ro("_device", &T::device);
  type.def_prop_ro("_dims", [](const T& self) {
    return Ints(self.shape().dims().begin(), self.shape().dims().end());
  });
  for (const BinaryOp& op : kBinaryOps) {
    const auto function = op.function;
    if (op.method != nullptr) {
      type.def(op.method, [=](nb::handle a, nb::handle b) { return CallBinary(function, a, b); });
    }
    if (op.reflected_method != nullptr) {
      type.def(op.reflected_method,
               [=](nb::handle a, nb::handle b) { return CallBinary(function, b, a); });
    }
  }
}

using HostBytes = nb::ndarray<uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using ConstHostBytes = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

Tensor Upload(const ContextHandle& handle, const ConstHostBytes& bytes, DType dtype,
              const Ints& dims) {
  const HostValues values(dtype, bytes.data(), bytes.size() / SizeOf(dtype));
  return Call([&] { return Constant(*handle.context, values, Shape(dims)); });
}

void BindVariable(nb::module_& module) {
  nb::class_<Variable> type(module, "Variable");
  BindShared(type);
  const auto change = [](absl::Status (Variable::*method)(Operand) const) {
    return [method](nb::handle self, nb::handle delta) {
      Operand operand = ToOperand(delta, self);
      const Variable& variable = nb::cast<const Variable&>(self);
      Call([&] { return (variable.*method)(std::move(operand)); });
    };
  };
  type.def(nb::init<Tensor, bool>())
      .def_prop_ro("trainable", &Variable::trainable)
      .def("read_value", Wrapped(+[](const Variable& v) { return v.Read(); }))
      .def("_assign",
           Wrapped(+[](const Variable& v, const Tensor& value) { return v.Assign(value); }))
      .def("_assign_add", change(&Variable::AssignAdd))
      .def("_assign_sub", change(&Variable::AssignSub))
      .def("_assign_slice",
           Wrapped(+[](const Variable& v, const Tensor& begin, const Tensor& value) {
             return v.AssignSlice(begin, value);
           }));
}

}  // namespace

void BindTensors(nb::module_& module) {
  nb::enum_<DType> dtypes(module, "DType");
  for (auto i = 0; i <= static_cast<int>(DType::kInt8); ++i) {
    const auto dtype = static_cast<DType>(i);
    dtypes.value(std::string(DTypeName(dtype)).c_str(), dtype);
  }

  nb::class_<Tensor> type(module, "Tensor", "An immutable array on one logical device.",
                          nb::is_weak_referenceable());
  BindShared(type);
  type.def("is_ready", &Tensor::IsReady, "Whether the value has been computed, or has failed.")
      .def("_wait",
           [](const Tensor& self) {
             AwaitValue(self);
             Call([&] { return self.Wait(); });
           })
      .def("_read_into",
           [](const Tensor& self, const HostBytes& bytes) {
             AwaitValue(self);
             Call([&] { return self.CopyToHost(self.dtype(), bytes.data(), bytes.size()); });
           })
      .def("to",
           Wrapped(+[](const Tensor& self, std::string_view device) { return self.To(device); }),
           nb::arg("device"), "This value on a device given by name or label.");
  BindVariable(module);

  module.def("upload", Upload);
  for (const BinaryOp& op : kBinaryOps) {
    const auto function = op.function;
    module.def(op.name, [=](nb::handle a, nb::handle b) { return CallBinary(function, a, b); });
  }
  module.def("select", [](const Tensor& condition, nb::handle a, nb::handle b) {
    Operand if_true = ToOperand(a, b);
    Operand if_false = ToOperand(b, a);
    return Call([&] { return Select(condition, std::move(if_true), std::move(if_false)); });
  });
}

}  // namespace tessera::python
