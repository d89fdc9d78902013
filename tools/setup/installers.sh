# shellcheck shell=bash disable=SC2154
# The two ways in which set-up installs things: the system's apt, and conda-forge prefixes in the user's cache.

fail() {
  echo "fusedops: $*" >&2
  return 1
}

has_command() {
  command -v "$1" >/dev/null
}

# announce_install <what>
announce_install() {
  [[ -z ${FUSEDOPS_OFFLINE-} ]] || fail "not installing $1, because FUSEDOPS_OFFLINE is set" || return
  echo "fusedops: installing $1" >&2
}

# quietly <command...>: shows the end of its output only if it fails.
quietly() {
  local log
  log=$("$@" 2>&1) && return
  tail -n 20 <<<"$log" >&2
  return 1
}

# The short network timeout lets a machine that is cut off get to the parts that it can run.
system_apt() {
  local as_root=()
  ((EUID == 0)) || as_root=(sudo)
  quietly "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get -y -o Acquire::Retries=1 -o Acquire::http::Timeout=20 -o DPkg::Lock::Timeout=300 "$@"
}

# apt_install <package>
apt_install() {
  has_command apt-get || fail "please install what Debian calls $1; set-up only knows apt" || return
  announce_install "$1" || return
  # One unreachable source fails the update, though the others may well have the package.
  system_apt update || true
  system_apt install --no-install-recommends "$1" || fail "apt could not install $1"
}

# install_once <name> <installer> [arguments...]: runs `installer <prefix> arguments...` for a prefix in the cache.
# Conda prefixes cannot be moved into place, so a stamp that is written last tells whole from interrupted or outdated.
install_once() {
  local name=$1 installer=$2 prefix=$fusedops_cache/$1
  shift 2
  mkdir -p "$fusedops_cache" || return
  (
    flock 9 || exit
    [[ $(cat "$prefix/.installed" 2>/dev/null) == "$installer $*" ]] && exit
    announce_install "$name into $prefix" || exit
    rm -rf "$prefix"
    "$installer" "$prefix" "$@" || fail "could not install $name" || exit
    echo "$installer $*" >"$prefix/.installed"
  ) 9>"$prefix.lock"
}

# conda_create <prefix> <packages...>
conda_create() {
  local prefix=$1 micromamba=micromamba
  shift
  if ! has_command micromamba; then
    install_once micromamba fetch_micromamba || fail "install micromamba, put it on PATH and try again" || return
    micromamba=$fusedops_cache/micromamba/env/bin/micromamba
  fi
  quietly "$micromamba" create --yes --prefix "$prefix" --override-channels --channel conda-forge "$@"
}

# create_frameworks <prefix> <PyTorch's version> <pip's packages...>: pip's PyTorch brings gigabytes of CUDA libraries.
create_frameworks() {
  conda_create "$1" python=3.12 pip "pytorch=$2=cpu_generic*" &&
    quietly "$1/bin/python" -m pip install --retries 1 --timeout 20 "${@:3}"
}

# Neither Debian nor PyPI has micromamba, but PyPI has the conda project's own installer library, which can fetch it.
fetch_micromamba() {
  local prefix=$1
  python3 -m pip --version &>/dev/null || apt_install python3-pip || return
  quietly python3 -m pip install --retries 1 --timeout 20 --only-binary :all: --target "$prefix/python" py-rattler &&
    PYTHONPATH=$prefix/python quietly python3 "$fusedops_root/tools/setup/fetch_micromamba.py" "$prefix/env"
}
