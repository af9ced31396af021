// Values, outcomes and devices, between a case and tessera.
#include <cmath>

#include "absl/strings/str_cat.h"
#include "tests/conformance/replay.h"

namespace tessera::conformance {
namespace {

template <typename T>
T ToElement(const Json& value) {
  if constexpr (std::is_integral_v<T>) {
    return value.get<T>();
  } else {
    const double number =
        value.is_string() ? std::stod(value.get<std::string>()) : value.get<double>();
    return T(static_cast<ComputeType<T>>(number));
  }
}

template <typename T>
bool IsClose(T got, T want) {
  if constexpr (std::is_integral_v<T>) {
    return got == want;
  } else {
    constexpr double kTolerances[] = {1e-5, 1e-12, 4e-3, 3e-2};
    const double a = got;
    const double b = want;
    if (!std::isfinite(b)) return a == b || (std::isnan(a) && std::isnan(b));
    return std::abs(a - b) <= kTolerances[static_cast<int>(*kDTypeOf<T>)] * (1 + std::abs(b));
  }
}

Shape ShapeOf(const Json& tensor) { return Shape(tensor.at("shape").get<std::vector<int64_t>>()); }

}  // namespace

void Require(const absl::Status& status) {
  if (!status.ok()) throw Mismatch("cannot run it: " + status.ToString());
}

bool CompareStatus(const absl::Status& status, const Json& expected, const std::string& what) {
  if (!expected.contains("error")) {
    if (!status.ok()) throw Mismatch(what + " failed: " + status.ToString());
    return false;
  }
  const Json& error = expected.at("error");
  if (status.ok()) throw Mismatch(what + " succeeded, but should fail: " + error.dump());
  if (absl::IsDeadlineExceeded(status) && error.at("kind") != "DeadlineExceededError") {
    throw Mismatch(what + " timed out, but should fail with " + error.dump());
  }
  return true;
}

void Compare(const absl::StatusOr<Json>& got, const Json& expected, const std::string& what) {
  if (CompareStatus(got.status(), expected, what) || !expected.contains("result")) return;
  if (*got == expected.at("result")) return;
  throw Mismatch(what + " gave " + got->dump() + ", not " + expected.at("result").dump());
}

DType ToDType(const Json& name) { return ParseDType(name.get<std::string>()).value(); }

Tensor ToTensor(const Json& tensor) {
  Tensor result;
  VisitDType(ToDType(tensor.at("dtype")), [&]<typename T>(T) {
    std::vector<T> values;
    for (const Json& value : tensor.at("values")) values.push_back(ToElement<T>(value));
    result = Constant(values, ShapeOf(tensor));
  });
  Require(result.status());
  return result;
}

void CompareTensor(const Tensor& got, const Json& want, const std::string& what) {
  CompareStatus(got.Wait(), Json::object(), what);
  if (got.dtype() != ToDType(want.at("dtype")) || got.shape() != ShapeOf(want)) {
    throw Mismatch(absl::StrCat(what, " is ", DTypeName(got.dtype()), got.shape().ToString(),
                                ", not ", want.at("dtype").dump(), want.at("shape").dump()));
  }
  VisitDType(got.dtype(), [&]<typename T>(T) {
    const absl::StatusOr<std::vector<T>> values = got.ToVector<T>();
    CompareStatus(values.status(), Json::object(), what);
    for (size_t i = 0; i < values->size(); ++i) {
      const Json& wanted = want.at("values").at(i);
      if (IsClose<T>((*values)[i], ToElement<T>(wanted))) continue;
      throw Mismatch(absl::StrCat(what, "[", i, "] is ", +static_cast<ComputeType<T>>((*values)[i]),
                                  ", not ", wanted.dump()));
    }
  });
}

}  // namespace tessera::conformance
