#!/usr/bin/env bash
# Usage, under `bazel run`: pack.sh FILE...   Writes build/gpu-bundle.tar.gz.
set -euo pipefail
prefix="$("$BUILD_WORKSPACE_DIRECTORY/tools/env.sh")"
patchelf="$prefix/bin/patchelf"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
root="$work/gpu-bundle"
mkdir -p "$root/lib"
for file in "$@"; do
  case "$file" in
    tools/bundle/run) install -m755 "$file" "$root/run" ;;
    *.so) install -m755 "$file" "$root/lib" ;;
    *.*) install -Dm644 "$file" "$root/$file" ;;
    *)
      install -Dsm755 "$file" "$root/$file"
      # Bazel's own libraries travel; the system's do not.
      ldd "$file" | awk '/_solib_/ { print $3 }' | xargs -r install -m755 -t "$root/lib"
      "$patchelf" --force-rpath --set-rpath \
        "\$ORIGIN/$(realpath --relative-to="$(dirname "$root/$file")" "$root/lib")" "$root/$file"
      ;;
  esac
done
# UCC, without its large CUDA modules.
for library in libuc{c.so.1,{m,p,s,t}.so.0} ucx/libuct_cma.so.0 ucc/libucc_{cl_basic,ec_cpu,mc_cpu,tl_self,tl_ucp}.so; do
  install -Dm755 "$prefix/lib/$library" "$root/lib/$library"
done
out="$BUILD_WORKSPACE_DIRECTORY/build/gpu-bundle.tar.gz"
mkdir -p "$(dirname "$out")"
tar -C "$work" -czf "$out" gpu-bundle
bytes="$(stat -c %s "$out")"
echo "Wrote $out ($((bytes >> 20)) MiB). Unpack it on a GPU machine, and start gpu-bundle/run."
if ((bytes >= 50 << 20)); then
  echo "That is over the limit of 50 MiB." >&2
  exit 1
fi
