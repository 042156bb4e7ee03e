#!/usr/bin/env bash
# Installs pointprior into .venv on first use, then runs one task. Run it without arguments for the list.
set -euo pipefail
cd "$(dirname "$0")"

print_usage() {
    cat >&2 <<'USAGE'
usage: ./build.sh TASK [ARGUMENT...]

  demo    classify a simulated scene, and draw demo/before_after.png
  test    run ruff, mypy, the import contracts and pytest, which receives the arguments
  dist    build the wheels of pointprior and thinqpbo, and the plugins, in dist/
  docs    build the manual in site/; any warning is an error
  bench   run the named benchmarks; by default solver, speed and interfaces

environment variables:
  PYTHON                 the interpreter for .venv; by default 3.14 if it is installed, or else a newer one
  UV_TORCH_BACKEND=cpu   install torch's CPU build, which omits about 3 GB of CUDA libraries on Linux
  POINTPRIOR_TORCH       the torch requirement, such as torch==2.16.0
  POINTPRIOR_NO_HOSTS=1  do not create the conda-forge environments for the tests in real PDAL and QGIS
USAGE
}

MIN_PYTHON_VERSION=3.14
SUPPORTED_PYTHON_VERSIONS=(3.14 3.15) # 3.14 is preferred, because pye57 has no 3.15 build.
BIN=.venv/bin
if [[ "$OSTYPE" == msys* || "$OSTYPE" == cygwin* ]]; then
    BIN=.venv/Scripts
fi

print_status() {
    echo "==> $*" >&2
}

exit_with_error() {
    echo "error: $*" >&2
    exit 1
}

# check_python_version PYTHON MIN_VERSION
check_python_version() {
    "$1" -c "import sys; sys.exit(sys.version_info < (${2/./, }))" 2>/dev/null
}

get_python_version() {
    "$1" -c 'import sys; print("%d.%d" % sys.version_info[:2])'
}

# Prints the executable behind the command $1, if it is a supported Python. pyenv's shims follow .python-version inside
# the checkout, and fail if that version is not installed, so the command is also tried from the root directory.
resolve_python() {
    local directory
    for directory in . /; do
        if (cd "$directory" && check_python_version "$1" "$MIN_PYTHON_VERSION"); then
            (cd "$directory" && "$1" -c 'import sys; print(sys.executable, end="")')
            return
        fi
    done
    return 1
}

find_python() {
    local candidate
    if [[ -n "${PYTHON:-}" ]]; then
        resolve_python "$PYTHON" || exit_with_error "PYTHON=$PYTHON is not Python $MIN_PYTHON_VERSION or newer"
        return
    fi
    for candidate in "${SUPPORTED_PYTHON_VERSIONS[@]/#/python}" python3 python; do
        resolve_python "$candidate" && return
    done
    exit_with_error "Python $MIN_PYTHON_VERSION or newer was not found; install it, or set PYTHON to its path"
}

# Creates .venv, or recreates it if its Python is unsupported or is not the version that PYTHON names.
create_venv() {
    local python
    if [[ -z "${PYTHON:-}" ]] && check_python_version "$BIN/python" "$MIN_PYTHON_VERSION"; then
        return
    fi
    python=$(find_python)
    if [[ "$(get_python_version "$BIN/python" 2>/dev/null)" != "$(get_python_version "$python")" ]]; then
        print_status "Creating .venv with $python"
        "$python" -m venv --clear .venv ||
            exit_with_error "$python cannot create .venv; on Debian or Ubuntu, install its -venv package"
    fi
}

# install_packages PYTHON ARGUMENT...
# uv links packages from one cache, so all environments share one download of torch. It does not read pip's
# configuration, so pip's index is passed on.
install_packages() {
    local index_url
    if ! "$BIN/uv" --version >/dev/null 2>&1; then
        print_status "Installing the installer, uv"
        "$BIN/python" -m pip install --quiet --disable-pip-version-check uv || exit_with_error "pip cannot install uv"
    fi
    index_url=${PIP_INDEX_URL:-$("$BIN/python" -m pip config get global.index-url 2>/dev/null || true)}
    if [[ -n "$index_url" ]]; then
        export UV_DEFAULT_INDEX=${UV_DEFAULT_INDEX:-$index_url}
    fi
    "$BIN/uv" pip install --system-certs --python "$@"
}

# thinqpbo is the only dependency that is compiled. It is installed first, so that a missing compiler is reported
# before the long download. A wheel in dist/ makes the compiler unnecessary.
install_thinqpbo() {
    local wheel_directory=dist
    [[ -d "$wheel_directory" ]] || wheel_directory=.
    print_status "Installing thinqpbo, which is compiled from C++ unless dist/ has its wheel"
    install_packages "$1" --find-links "$wheel_directory" thinqpbo || exit_with_error "\
thinqpbo could not be installed. It needs a C++ compiler and Python's headers:
  Debian, Ubuntu:  sudo apt install g++ python3-dev
  Fedora:          sudo dnf install gcc-c++ python3-devel
  macOS:           xcode-select --install
  Windows:         Visual Studio Build Tools, with \"Desktop development with C++\"
Alternatively, put a release's thinqpbo wheel into dist/. Then run this command again."
}

# install_project PYTHON STAMP_FILE REQUIREMENT
# The stamp file is a copy of pyproject.toml, so the step is skipped until that file changes.
install_project() {
    if cmp -s pyproject.toml "$2"; then
        return
    fi
    install_thinqpbo "$1"
    print_status "Installing pointprior${3#.} for $1. The first run downloads torch, up to 3 GB"
    install_packages "$1" --compile-bytecode "${POINTPRIOR_TORCH:-torch}" --editable "$3"
    cp pyproject.toml "$2"
}

# prepare_venv [EXTRA]
prepare_venv() {
    create_venv
    install_project "$BIN/python" ".venv/installed-${1:-base}" ".${1:+[$1]}"
}

# create_host_environment NAME PROGRAM MIN_PYTHON_VERSION PACKAGE...
# Creates .hosts/NAME from conda-forge, or recreates it if PROGRAM is missing or its Python is too old.
create_host_environment() {
    local prefix="$PWD/.hosts/$1" conda
    if [[ -e "$prefix/bin/$2" ]] && check_python_version "$prefix/bin/python" "$3"; then
        return
    fi
    rm -rf "$prefix"
    if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
        print_status "micromamba, mamba and conda were not found, so the tests in real $1 will be skipped"
        return
    fi
    print_status "Creating .hosts/$1"
    "$conda" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "${@:4}" >/dev/null
}

create_host_environments() {
    # The PDAL stage runs the engine in PDAL's Python. The QGIS plugin starts the engine as another process.
    create_host_environment pdal pdal "$MIN_PYTHON_VERSION" python=3.14 python-pdal pip
    create_host_environment qgis qgis_process 3.10 qgis=3.44
}

run_tests() {
    local host_setup_pid=""
    prepare_venv test
    if [[ -z "${POINTPRIOR_NO_HOSTS:-}" ]]; then
        create_host_environments & # Runs during the static checks.
        host_setup_pid=$!
        trap wait EXIT # A failed check must not leave an environment half created.
    fi
    print_status "Running the static checks"
    "$BIN/ruff" check .
    "$BIN/ruff" format --check .
    "$BIN/mypy"
    "$BIN/lint-imports" --no-cache --no-logo
    if [[ -n "$host_setup_pid" ]]; then
        wait "$host_setup_pid"
        if [[ -d .hosts/pdal ]]; then
            install_project .hosts/pdal/bin/python .hosts/pdal/installed-gis ".[gis]"
        fi
    fi
    print_status "Running the tests"
    "$BIN/pytest" --numprocesses 2 --dist loadfile "$@"
}

build_distribution() {
    local version python
    prepare_venv test
    "$BIN/python" -m build --wheel --no-isolation "$@"
    for version in "${SUPPORTED_PYTHON_VERSIONS[@]}"; do
        if [[ "$version" == "$(get_python_version "$BIN/python")" ]]; then
            python="$BIN/python"
        elif ! python=$(resolve_python "python$version"); then
            print_status "python$version was not found, so dist/ gets no thinqpbo wheel for it"
            continue
        fi
        print_status "Building the thinqpbo wheel for Python $version"
        "$BIN/python" -m pip --python "$python" wheel --quiet --no-deps --find-links dist --wheel-dir dist thinqpbo
    done
    "$BIN/python" -m pip download --quiet --no-deps --dest dist uv # The plugins install the engine with it.
    "$BIN/python" -m pointprior.hosts.packaging dist # The plugins carry the wheels that are in dist/.
}

run_benchmarks() {
    local name
    prepare_venv bench
    install_packages "$BIN/python" --no-deps open3d==0.20.0 # Only its Python source is used.
    if (($# == 0)); then
        set -- solver speed interfaces
    fi
    for name in "$@"; do
        "$BIN/python" "benchmarks/$name.py"
    done
}

task="${1:-}"
shift || true
case "$task" in
demo)
    prepare_venv
    "$BIN/pointprior" demo demo --overwrite "$@"
    ;;
test) run_tests "$@" ;;
dist) build_distribution "$@" ;;
docs)
    prepare_venv docs
    "$BIN/zensical" build --clean --strict "$@"
    ;;
bench) run_benchmarks "$@" ;;
*)
    print_usage
    exit 2
    ;;
esac
