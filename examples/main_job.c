// The basic workflow in C: split a GPU in two, put a constant on each slice, and all-reduce. With
// an argument such as 16GiB, the GPU is emulated.
#include <stdio.h>
#include <stdlib.h>

#include "tessera/capi/tessera.h"

static void require(tessera_status* status) {
  if (status == NULL) return;
  fprintf(stderr, "%s\n", tessera_status_message(status));
  tessera_status_free(status);
  exit(1);
}

int main(int argc, char** argv) {
  const tessera_context_options options = {
      .size = sizeof(options),
      .config =
          "devices { name: 'GPU:0' virtual_devices { memory_limit: '1GiB' } virtual_devices { "
          "memory_limit: '1GiB' } }",
      .emulated_gpus = argc > 1 ? argv[1] : NULL};
  tessera_context* context = NULL;
  require(tessera_context_create(&options, &context));

  const float inputs[2][5] = {{1, 20, 3, 40, 5}, {10, 2, 30, 4, 50}};
  const int64_t dims[] = {5};
  const tessera_collective_options max = {.size = sizeof(max),
                                          .collective = TESSERA_ALL_REDUCE,
                                          .group_size = 2,
                                          .merge_op = TESSERA_MAX};
  tessera_tensor* results[2];
  for (size_t i = 0; i < 2; ++i) {
    tessera_device_info device = {.size = sizeof(device)};
    tessera_tensor* input = NULL;
    require(tessera_device_get(context, "GPU", i, &device));
    require(tessera_tensor_create(context, device.name, TESSERA_FLOAT32, dims, 1, inputs[i],
                                  sizeof(inputs[i]), &input));
    require(tessera_collective(context, input, &max, &results[i]));
    tessera_tensor_free(input);
  }

  int wrong = 0;
  for (size_t i = 0; i < 2; ++i) {
    float values[5];
    require(tessera_tensor_read(results[i], values, sizeof(values)));
    for (int k = 0; k < 5; ++k) {
      printf("%g%c", values[k], k < 4 ? ' ' : '\n');
      wrong += values[k] != (float)(10 * (k + 1));
    }
    tessera_tensor_free(results[i]);
  }
  tessera_context_free(context);
  return wrong;
}
