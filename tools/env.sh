#!/usr/bin/env bash
# Usage: env.sh [ENVIRONMENT_FILE]. Prints the prefix with its packages, creating it on first use.
set -euo pipefail
spec="${1:-$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/../environment.yml}"
cache="${TESSERA_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tessera}"
prefix="$cache/env-$(sha256sum <"$spec" | cut -c1-12)"
if [[ ! -e "$prefix/.complete" ]]; then
  installer="$(command -v micromamba || command -v mamba || command -v conda || true)"
  if [[ -z "$installer" ]]; then
    echo "tessera: install micromamba, mamba or conda first; it fetches Bazel and the libraries." >&2
    exit 1
  fi
  mkdir -p "$cache"
  exec 9>"$prefix.lock"
  flock 9
  if [[ ! -e "$prefix/.complete" ]]; then
    echo "tessera: first use, creating $prefix" >&2
    rm -rf "$prefix"
    # The three installers read environment files differently, but take the same plain specs.
    mapfile -t packages < <(sed -n '/^dependencies:/,$s/^ *- *\([^ #]*\).*/\1/p' "$spec")
    "$installer" create -y -q --override-channels -c conda-forge -p "$prefix" "${packages[@]}" >&2
    touch "$prefix/.complete"
  fi
fi
echo "$prefix"
