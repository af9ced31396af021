#!/usr/bin/env bash
# Builds and runs an app whose Bazel workspace depends on a git URL of this tree, as docs/embedding.md
# describes. It compiles all of tessera again, so it is a step of .ci/run and no Bazel test.
set -euo pipefail
tree="$(dirname "$(readlink -f "$0")")/../.."
work="$(mktemp -d)"
trap 'cd "$work/app" && "$tree/tools/bazel" clean --expunge 2>/dev/null; rm -rf "$work"' EXIT
mkdir "$work/app" "$work/tessera"
(cd "$tree" && git ls-files -z --cached --others --exclude-standard | tar --null --ignore-failed-read -cT -) | tar -C "$work/tessera" -x
cd "$work/tessera"
git init -q && git add -A && git -c user.name=test -c user.email=test@example.invalid commit -qm Snapshot

cd "$work/app"
cp "$tree/tests/package/app.cc" .
sed -n '/^```starlark$/,/^```$/p' "$tree/docs/embedding.md" | sed "/^\`\`\`/d; s|URL|file://$work/tessera|; s|COMMIT|$(git -C "$work/tessera" rev-parse HEAD)|" >WORKSPACE
echo 'cc_binary(name = "app", srcs = ["app.cc"], copts = ["-std=c++20"], deps = ["@tessera"])' >BUILD
# The stand-ins keep Bazel itself from downloading.
grep -E '^common --(noenable_bzlmod|override_repository)' "$tree/.bazelrc" | sed "s|%workspace%|$work/tessera|" >.bazelrc
quick=(--define=tessera_cuda=off --per_file_copt=.@-O0,-DHWY_COMPILE_ONLY_STATIC)
[[ "$("$tree/tools/bazel" run --noshow_progress "${quick[@]}" //:app)" == "64 OK" ]]
