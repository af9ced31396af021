#!/usr/bin/env bash
# Usage: compat_test.sh PKGCONF. Builds programs that were written against a release, and runs them.
set -euo pipefail
pkgconf="$PWD/$1" sources="$PWD/tests/compat"
(cd "$sources" && sha256sum --quiet --check SHA256SUMS) ||
  { echo "These programs stand for users' own. Undo the edit, and change tessera instead." && exit 1; }
tar -C "$TEST_TMPDIR" -xf tessera.tar.gz
cd "$TEST_TMPDIR"
read -ra flags < <(PKG_CONFIG_PATH=lib/pkgconfig "$pkgconf" --cflags --libs tessera)
export CUDA_VISIBLE_DEVICES= UCX_NET_DEVICES=lo

gcc -std=c11 -fsyntax-only -Iinclude "$sources/abi_1.c"
sed 's/.*/#include "&"/' "$sources/release_1/include_paths.txt" | g++ -std=c++20 -fsyntax-only -Iinclude -xc++ -
for source in "$sources"/*.cc; do
  g++ -std=c++20 "$source" -o "$(basename "$source" .cc)" "${flags[@]}"
done
TESSERA_EMULATE_GPUS=4GiB ./three_tenants
./multi_gpu_unit_test
./data_parallel_job cpus
TESSERA_EMULATE_GPUS=2x1GiB ./data_parallel_job gpus
bin/tessera launch -n 2 -- ./data_parallel_job processes
./own_conv2d
cp -rL "$sources/release_2" models
./serve_three_models models
cp -rL --no-preserve=mode "$sources/release_1" stored
./stored_files read stored
