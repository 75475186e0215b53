# shellcheck shell=bash
# Finds or installs the tools that the other scripts need. They source it from the repository's root.

readonly TOOLS=$PWD/target/tools
readonly CROSS_RUST=$TOOLS/rust
case $OSTYPE in
  cygwin | msys) readonly VENV_BIN=Scripts EXE=.exe ;;
  *) readonly VENV_BIN=bin EXE= ;;
esac
export EXE

fail() {
  echo "$*" >&2
  exit 1
}

# The machine lacks something. scripts/test replaces this, to report a suite as skipped.
cannot_run() {
  fail "$0: $1"
}

# Arguments: the folder to install in, what is needed, and its packages.
from_conda_forge() {
  command -v micromamba >/dev/null ||
    cannot_run "it needs $2, or micromamba to install that" || return
  echo "Installing $3 in $1"
  rm -rf "$1"
  mkdir -p "$TOOLS/conda"
  # micromamba writes to the home directory whatever its prefix, so it gets one of its own.
  [[ -f $HOME/.condarc ]] && cp "$HOME/.condarc" "$TOOLS/conda/"
  HOME=$TOOLS/conda CONDA_PKGS_DIRS=$TOOLS/conda/pkgs \
    micromamba create --yes --root-prefix "$TOOLS/conda/root" --prefix "$1" \
    --override-channels --channel conda-forge "${@:3}" >/dev/null ||
    cannot_run "$3 could not be installed from conda-forge" || return
  hash -r
}

# Node runs TypeScript by itself from 22.18 on.
node_is_recent() {
  node -e 'process.exit(process.features.typescript && +process.versions.node.split(".")[0] >= 22 ? 0 : 1)' \
    >/dev/null 2>&1
}

need_node() {
  node_is_recent && return
  export PATH=$TOOLS/node/bin:$PATH
  node_is_recent && return
  from_conda_forge "$TOOLS/node" "Node 22.18 or later" nodejs=24 || return
  node_is_recent || cannot_run "Node could not be installed from conda-forge"
}

need_packages() {
  local folder=$TOOLS/npm
  if grep -q '"resolved":' interop/package-lock.json; then
    echo "interop/package-lock.json names a registry; see interop/README.md" >&2
    return 1
  fi
  if ! cat interop/package{,-lock}.json | cmp -s - "$folder/installed"; then
    mkdir -p "$folder" && rm -f "$folder/installed" || return
    cp interop/{package.json,package-lock.json,.npmrc} "$folder" || return
    (cd "$folder" && npm ci --cache "$TOOLS/npm-cache" --no-audit --no-fund) ||
      cannot_run "the npm packages could not be installed" || return
    cat interop/package{,-lock}.json >"$folder/installed"
  fi
  if [[ -e interop/node_modules && ! -L interop/node_modules ]]; then
    echo "interop/node_modules is in the way of the pinned packages; delete it" >&2
    return 1
  fi
  ln -sfn ../target/tools/npm/node_modules interop/node_modules
}

python_is_recent() {
  python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' >/dev/null 2>&1
}

# Arguments: the folder of a virtual environment, and the file of its requirements.
python_environment() {
  local folder=$1 wanted=$2 python=python3
  cmp -s "$wanted" "$folder/installed" && return
  if ! python_is_recent; then
    from_conda_forge "$TOOLS/cpython" "Python 3.11 or later" python=3.13 || return
    python=$TOOLS/cpython/bin/python3
  fi
  "$python" -m venv --clear "$folder" &&
    "$folder/$VENV_BIN/pip" install --quiet --disable-pip-version-check --no-cache-dir --requirement "$wanted" ||
    cannot_run "the Python packages could not be installed" || return
  cp "$wanted" "$folder/installed"
}

need_packaging_tools() {
  python_environment "$TOOLS/packaging" packaging/requirements.txt &&
    export PATH=$TOOLS/packaging/$VENV_BIN:$PATH
}

# The oldest Rust that we support, with the standard library of each other platform.
need_cross_rust() {
  local folder=$CROSS_RUST version=1.94.0 parts
  parts=(rust{,-src,-std-{aarch64-apple-darwin,aarch64-unknown-linux-gnu,x86_64-pc-windows-msvc}}"=$version")
  if [[ $(cat "$folder/installed" 2>/dev/null) != "${parts[*]}" ]]; then
    from_conda_forge "$folder" "Rust $version for other platforms" "${parts[@]}" || return
    echo "${parts[*]}" >"$folder/installed"
  fi
}

# Tries the binary in MCPKEEP_BIN as a user would. The test file describes the other variables.
main_job() {
  (cd interop && node --test --test-reporter=spec tests/install/main-job.test.ts)
}
