# Sourced by the other scripts: makes the environment and builds, each only when it is stale.
# Progress goes to standard error, so that standard output is the tool's alone.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
prefix=${ONNX_REWRITE_ENV:-$root/.env}
[[ $prefix == /* ]] || prefix=$PWD/$prefix
venv=$root/.env/venv

die() {
  echo "error: $*" >&2
  exit 2
}

# exclusively FILE COMMAND...: runs it while no other script is setting up what FILE describes.
exclusively() {
  (
    flock 9
    "${@:2}"
  ) 9<"$root/$1" >&2
}

create_with_rattler() {
  command -v python3 >/dev/null || die "install micromamba, mamba, conda or python3 first"
  local scratch
  scratch=$(mktemp -d)
  trap "rm -rf $(printf %q "$scratch")" EXIT
  python3 -m venv "$scratch" || die "python3 cannot make a venv; install python3-venv or micromamba"
  "$scratch/bin/python" -m pip install --quiet 'py-rattler>=0.15,<1' pyyaml
  "$scratch/bin/python" "$root/scripts/create_environment.py" "$root/environment.yml" "$prefix"
}

create_environment() {
  # The copy is made last, so an interrupted installation starts over.
  if cmp -s "$root/environment.yml" "$prefix/environment.yml"; then return; fi
  [[ ! -f $prefix ]] || die "$prefix is a file, but the environment belongs there"
  echo "Creating the environment in $prefix"
  rm -rf "$prefix"
  if command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --prefix "$prefix" --file "$root/environment.yml"
  elif command -v mamba >/dev/null; then
    mamba env create --yes --quiet --prefix "$prefix" --file "$root/environment.yml"
  elif command -v conda >/dev/null; then
    conda env create --quiet --prefix "$prefix" --file "$root/environment.yml"
  else
    create_with_rattler
  fi
  cp "$root/environment.yml" "$prefix/environment.yml"
}

# Puts the compiler and the other build tools on PATH.
use_environment() {
  if [[ -n ${ONNX_REWRITE_ENV:-} ]]; then
    [[ -x $prefix/bin/g++ ]] || die "ONNX_REWRITE_ENV names $prefix, which has no bin/g++"
  else
    exclusively environment.yml create_environment
  fi
  # The second folder has ar, nm and strip under their plain names.
  export PATH=$prefix/bin:$prefix/$(uname -m)-conda-linux-gnu/bin:$PATH
}

create_venv() {
  if cmp -s "$root/tests/requirements.txt" "$venv/requirements.txt"; then return; fi
  echo "Installing the Python test packages in $venv"
  python3 -m venv --clear "$venv"
  "$venv/bin/python" -m pip install --quiet -r "$root/tests/requirements.txt"
  # The two releases of OpenCV have one name, so the newer lives apart: see bench/runners.py.
  "$venv/bin/python" -m pip install --quiet --no-deps --target "$venv/opencv5" \
    'opencv-python-headless==5.1.*'
  # What these depend on is large or reports home, and the adapters need none of it.
  "$venv/bin/python" -m pip install --quiet --no-deps \
    'openvino==2026.5.*' 'MNN==3.6.*' ncnn==1.0.20261020 pnnx==20261020
  cp "$root/tests/requirements.txt" "$venv/requirements.txt"
}

# Puts Python with the test packages and linters on PATH.
use_venv() {
  exclusively tests/requirements.txt create_venv
  export PATH=$venv/bin:$PATH
}

# The interpreter that PYTHON or python3 is, or that it is a venv of.
base_python() {
  "${PYTHON:-python3}" -c 'import os, sys; print(os.path.realpath(sys.executable))'
}

configure_build() {
  local stamp=$root/build/environment.stamp wanted
  wanted="$prefix $(cksum <"$root/environment.yml")"
  if [[ -f $stamp && $(<"$stamp") == "$wanted" ]]; then return; fi
  cmake --fresh -S "$root" -B "$root/build" -G Ninja --log-level=WARNING \
    -DCMAKE_PREFIX_PATH="$prefix" -DCMAKE_CXX_COMPILER="$prefix/bin/g++" -DONNX_REWRITE_PYTHON=ON
  # Packages keep their files' dates, so the build would not notice new ones.
  cmake --build "$root/build" --target clean >/dev/null
  echo "$wanted" >"$stamp"
}

build_targets() {
  configure_build
  cmake --build "$root/build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "$@" |
    sed -u -e '/^ninja: no work to do/d' -e '/Re-checking globbed directories/d'
}

# build TARGET...
build() {
  exclusively CMakeLists.txt build_targets "$@"
}
