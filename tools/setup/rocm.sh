# shellcheck shell=bash disable=SC2154
# A HIP toolchain for machines without ROCm. conda-forge has the compiler and the runtime but no HIP headers, and
# Debian's stable headers are too old, so those come from its suite "forky". Only "trixie" has RCCL's.

# assemble_rocm <prefix> <LLVM version> <Debian suite with RCCL>
assemble_rocm() {
  local prefix=$1 llvm=$2 mirror
  mirror=$(debian_mirror) || return
  conda_create "$prefix" {clangxx,clang-tools,lld,llvm-tools,compiler-rt}="$llvm" \
    hip-runtime-amd=6.3.3 rocm-device-libs=6.4.3 &&
    ln -s lib/amdgcn "$prefix/amdgcn" &&
    unpack_from_debian "$mirror" forky "$prefix/debian" libamdhip64-dev librocprim-dev &&
    unpack_from_debian "$mirror" "$3" "$prefix/debian" librccl-dev &&
    cp -r "$prefix"/debian/usr/include/* "$prefix/include" &&
    cp -r "$prefix"/debian/usr/share/{hip,cmake} "$prefix/share" &&
    cp "$fusedops_root/tools/setup/version_mix.h" "$prefix/include" &&
    rm -r "$prefix/debian"
}

configured_debian_mirror() {
  # shellcheck disable=SC2016  # apt expands it
  apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 2>/dev/null | grep --max-count=1 .
}

debian_mirror() {
  if [[ -n ${FUSEDOPS_DEBIAN_MIRROR-} ]]; then
    echo "$FUSEDOPS_DEBIAN_MIRROR"
    return
  fi
  configured_debian_mirror && return
  # apt knows the labels of its sources only after an update.
  grep -qx ID=debian /etc/os-release && system_apt update && configured_debian_mirror && return
  fail "HIP needs ROCm (in ROCM_PATH or /opt/rocm), or a Debian mirror (in apt's sources or FUSEDOPS_DEBIAN_MIRROR)"
}

# unpack_from_debian <mirror> <suite> <folder> <packages...>: with an apt state of its own, which the system never sees.
unpack_from_debian() (
  local mirror=$1 suite=$2 folder=$3 keyring=/usr/share/keyrings/debian-archive-keyring.gpg package
  shift 3
  [[ -f $keyring ]] || apt_install debian-archive-keyring || exit
  mkdir -p "$folder"/{lists/partial,cache} && cd "$folder" || exit
  echo "deb [signed-by=$keyring] $mirror $suite main" >sources.list
  local apt=(apt-get -o Dir::Etc::sourcelist="$folder/sources.list" -o Dir::Etc::sourceparts=-
    -o Dir::State::lists="$folder/lists" -o Dir::Cache="$folder/cache" -o Acquire::Languages=none)
  quietly "${apt[@]}" update && quietly "${apt[@]}" download "$@" || exit
  for package in *.deb; do dpkg-deb --extract "$package" . || exit; done
)
