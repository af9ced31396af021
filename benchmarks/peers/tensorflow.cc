// Starts TensorFlow through its C API, runs one CPU op, and ends.
#include <algorithm>

#include "tensorflow/c/c_api.h"
#include "tensorflow/c/eager/c_api.h"

int main() {
  TF_Status* status = TF_NewStatus();
  TFE_Context* context = TFE_NewContext(TFE_NewContextOptions(), status);
  const int64_t size = 16;
  TF_Tensor* host = TF_AllocateTensor(TF_FLOAT, &size, 1, size * sizeof(float));
  std::fill_n(static_cast<float*>(TF_TensorData(host)), size, 1.f);
  TFE_TensorHandle* x = TFE_NewTensorHandle(host, status);
  TFE_Op* add = TFE_NewOp(context, "AddV2", status);
  TFE_OpAddInput(add, x, status);
  TFE_OpAddInput(add, x, status);
  TFE_TensorHandle* sum = nullptr;
  int outputs = 1;
  TFE_Execute(add, &sum, &outputs, status);
  return TF_GetCode(status);
}
