# shellcheck shell=bash
# Shared by the scripts that install things. Sourced at the top of the clone.

rust_version=1.95.0
# Tools and runtimes, shared between clones.
cache=${XDG_CACHE_HOME:-$HOME/.cache}/profiler-dev

fail() {
    echo "${0##*/}: $*" >&2
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

apt_get() {
    have apt-get || fail "no apt-get here; install the equivalent of: $*"
    as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@"
}

# Where this machine gets Debian's packages.
debian_mirror() {
    # shellcheck disable=SC2016 # APT fills these in.
    apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Release: bookworm' | grep -m1 /debian
}

update_package_lists() {
    # One unreachable third-party source should not stop an install from the others.
    [[ -v lists_are_fresh ]] || apt_get update || true
    lists_are_fresh=1
}

# Each argument is PACKAGE, or COMMAND=PACKAGE if that command from any source will do.
need_packages() {
    local wanted missing=()
    for wanted; do
        if [[ $wanted == *=* ]]; then
            have "${wanted%=*}" || missing+=("${wanted#*=}")
        elif [[ $(dpkg-query -W -f '${db:Status-Status}' "$wanted" 2>/dev/null) != installed ]]; then
            missing+=("$wanted")
        fi
    done
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}" >&2
    update_package_lists
    apt_get install -y --no-install-recommends "${missing[@]}"
}

rust_is_new_enough() {
    local version
    have cargo && version=$(rustc --version 2>/dev/null) || return
    printf '%s\n' "rustc $rust_version" "$version" | sort --version-sort --check=quiet
}

# Leaves a C compiler and a new enough cargo and rustc on this shell's PATH.
need_rust() {
    have cc || need_packages gcc libc6-dev
    [[ -e /etc/ssl/certs/ca-certificates.crt ]] || ! have apt-get || need_packages ca-certificates
    have cargo || PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
    rust_is_new_enough && return
    if have rustup; then
        rustup toolchain install --no-self-update --profile minimal "$rust_version"
        export RUSTUP_TOOLCHAIN=$rust_version
        PATH=$(dirname "$(rustup which cargo)"):$PATH
    else
        PATH=/usr/bin:$PATH
        rust_is_new_enough && return
        update_package_lists
        apt_get install -y --no-install-recommends rustc-web cargo-web
    fi
    rust_is_new_enough || fail "cannot get Rust $rust_version or newer; see https://rustup.rs"
}

# Debian has no conda client, but the conda project has one on PyPI, which can fetch it.
need_micromamba() {
    local root=$cache/conda
    PATH=$PATH:$root/micromamba/bin
    have micromamba && return
    need_packages python3-venv
    /usr/bin/python3 -m venv "$root/rattler"
    "$root/rattler/bin/pip" install --quiet 'py-rattler==0.30.*'
    "$root/rattler/bin/python" - "$root/micromamba" <<'END'
import asyncio, rattler, sys
async def fetch():
    found = await rattler.solve(["conda-forge"], ["micromamba"], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(found, sys.argv[1], show_progress=False)
asyncio.run(fetch())
END
}
