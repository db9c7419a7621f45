# shellcheck shell=bash
# Sourced by the other scripts: finds what they need, and installs what is not there.
# System packages come from apt, as root or through sudo; JDKs and Gradle go to a per-user cache.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/jprof
PATH=$PATH:$HOME/.cargo/bin:/usr/local/go/bin:$cache/gradle/bin
missing=()
# Every release that jprof supports, as tests/harness/jdk.rs lists them.
# shellcheck disable=SC2034
all_jdks=(jdk8 jdk11 jdk17 jdk21 jdk22 jdk23 jdk24 jdk25 jdk26 jdk27)

# jdk_home VERSION: prints where that JDK is, or fails.
jdk_home() {
    local variable=JDK$1_HOME home
    for home in "${!variable:-}" "$cache/jdk$1"; do
        if [[ -n $home && -x $home/bin/javac ]]; then
            echo "$home"
            return
        fi
    done
    for home in /usr/lib/jvm/* /usr/java/* "$HOME"/.sdkman/candidates/java/* "$HOME"/.jdks/* "${JAVA_HOME:-}"; do
        if [[ -x $home/bin/javac ]] && grep -qsE "^JAVA_VERSION=\"(1\.)?$1[.\"]" "$home/release"; then
            echo "$home"
            return
        fi
    done
    return 1
}

from_apt() {
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    command -v apt-get >/dev/null || return
    ((EUID == 0)) || apt=(sudo --non-interactive "${apt[@]}")
    if [[ -z ${apt_updated:-} ]]; then
        apt_updated=yes
        "${apt[@]}" update
    fi
    "${apt[@]}" install -y --no-install-recommends "$@" >/dev/null
}

# from_conda_forge DIRECTORY PACKAGE
from_conda_forge() {
    local conda
    conda=$(command -v micromamba || command -v mamba || command -v conda) || return
    rm -rf "${cache:?}/$1"
    "$conda" create --quiet --yes --prefix "$cache/$1" --override-channels --channel conda-forge "$2" >/dev/null
}

# from_debian_unstable RELEASE: for a JDK that is too new for conda-forge and for the system's own Debian.
from_debian_unstable() {
    command -v apt-get >/dev/null && require patchelf && scripts/debian-jdk "$1" "$cache/jdk$1"
}

is_present() {
    case $1 in
    jdk*) jdk_home "${1#jdk}" ;;
    clippy | fmt) cargo "$1" --version ;;
    node_modules) [[ node_modules/.package-lock.json -nt package-lock.json ]] ;;
    glibc217) [[ -d $cache/glibc217 ]] ;;
    perf) perf --version ;;
    jemalloc) compgen -G '/usr/lib/*/libjemalloc.so.2' ;;
    tcmalloc) compgen -G '/usr/lib/*/libtcmalloc_minimal.so.4' ;;
    *) command -v "$1" ;;
    esac >/dev/null 2>&1
}

install_one() {
    case $1 in
    jdk2[6-9]) from_debian_unstable "${1#jdk}" || from_conda_forge "$1" "openjdk=${1#jdk}" ;;
    jdk*) from_conda_forge "$1" "openjdk=${1#jdk}" || from_apt "openjdk-${1#jdk}-jdk-headless" ;;
    glibc217) from_conda_forge glibc217 'sysroot_linux-64=2.17' ;;
    gradle) from_conda_forge gradle 'gradle=9' ;;
    # Debian's Rust is too old, and where rustup puts a toolchain is for its user to choose.
    cargo) echo "install Rust with rustup" >&2 ;;
    clippy) rustup component add clippy ;;
    fmt) rustup component add rustfmt ;;
    node_modules) npm ci --no-audit --no-fund ;;
    cc) from_apt gcc libc6-dev ;;
    c++) from_apt g++ ;;
    jemalloc) from_apt libjemalloc2 ;;
    tcmalloc) from_apt libtcmalloc-minimal4 || from_apt libtcmalloc-minimal4t64 ;;
    go) from_apt golang-go ;;
    musl-gcc) from_apt musl-tools ;;
    mvn) from_apt maven ;;
    objcopy) from_apt binutils ;;
    perf) from_apt linux-perf || from_apt "linux-tools-$(uname -r)" ;;
    setpriv) from_apt util-linux ;;
    *) from_apt "$1" ;;
    esac
}

# require NAME...: installs each that is absent. Fails, and adds to `missing`, if some cannot be had.
require() {
    local name status=0
    for name; do
        is_present "$name" && continue
        echo "installing $name" >&2
        install_one "$name" </dev/null || true
        if ! is_present "$name"; then
            echo "could not install $name; see docs/development.md" >&2
            missing+=("$name")
            status=1
        fi
    done
    return $status
}

# Prints the newest JDK here, after installing one if there is none.
any_jdk_home() {
    jdk_home 25 || jdk_home 21 || jdk_home 17 || jdk_home 11 || jdk_home 8 || { require jdk17 && jdk_home 17; }
}
