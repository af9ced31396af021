# What benchmarks/compare_cpu measures tessera against.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pytorch-cpu=2.10.0
  - libtensorflow=2.19.1
  - tensorflow-cpu=2.19.1
