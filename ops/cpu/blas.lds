{
  global: cblas_sgemm; cblas_dgemm; openblas_set_num_threads;
  local: *;
};
