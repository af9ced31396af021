#!/usr/bin/env bash
# Usage, under `bazel run`: pack.sh ONNX_CASES FILE...   Writes build/gpu-bundle.tar.xz.
set -euo pipefail
prefix="$("$BUILD_WORKSPACE_DIRECTORY/tools/env.sh")"
patchelf="$prefix/bin/patchelf"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
root="$work/gpu-bundle"
# The Python package lies as pip installs it.
package="$root/site-packages/tessera"
mkdir -p "$package/lib" "$root/tests/onnx"
ln -s site-packages/tessera/{bin,lib} "$root"
cp -r "$1" "$root/tests/onnx/node"
shift
for file in "$@"; do
  case "$file" in
    tools/bundle/run) install -m755 "$file" "$root/run" ;;
    */tessera.tar.gz) tar -C "$package" -xf "$file" bin lib ;;
    embed/python/*.so)
      install -t "$package" "$file"
      "$patchelf" --force-rpath --set-rpath '$ORIGIN/lib' "$package/$(basename "$file")"
      ;;
    embed/python/*) install -m644 -t "$package" "$file" ;;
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
out="$BUILD_WORKSPACE_DIRECTORY/build/gpu-bundle.tar.xz"
mkdir -p "$(dirname "$out")"
# The programs share most of their code, which only a large dictionary finds.
tar -C "$work" -c gpu-bundle | xz -T1 --lzma2=preset=0,dict=128MiB >"$out"
bytes="$(stat -c %s "$out")"
echo "Wrote $out ($((bytes >> 20)) MiB). Unpack it on a GPU machine, and start gpu-bundle/run."
if ((bytes >= 50 << 20)); then
  echo "That is over the limit of 50 MiB." >&2
  exit 1
fi
