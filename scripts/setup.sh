# Shared by scripts/demo and scripts/test, which set $root to the checkout.

say() { printf '%s\n' "$*" >&2; }
fail() { say "$*"; exit 1; }
have() { command -v "$1" >/dev/null 2>&1; }

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# install_package NAME...: install the first of these names that the system's package manager has.
install_package() {
    if have apt-get; then
        as_root apt-get update -qq || true # one dead source need not stop the install
        installer="as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends"
    elif have dnf; then installer="as_root dnf install -y"
    elif have pacman; then installer="as_root pacman -S --needed --noconfirm"
    elif have zypper; then installer="as_root zypper --non-interactive install"
    elif have apk; then installer="as_root apk add"
    elif have brew; then installer="brew install"
    else
        say "Found none of apt-get, dnf, pacman, zypper, apk and brew."
        return 1
    fi
    for package in "$@"; do
        $installer "$package" >&2 && return
    done
    return 1
}

have_redis() { have redis-server || have valkey-server; }

need_redis() {
    if have zypper; then PATH=$PATH:/usr/sbin; fi # where openSUSE puts the server
    have_redis && return
    say "No Redis or Valkey server is installed. Installing the system's package."
    if have apt-get; then install_package redis-server valkey-server; else install_package redis valkey; fi || true
    have_redis || fail "Could not install Redis. Put redis-server or valkey-server on PATH and try again."
}

find_python() {
    for python in ${PYTHON:-python3 python3.14 python3.13 python3.12 python3.11}; do
        "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && return
    done
    fail "Python 3.11 or newer is needed. Install it, or name it in PYTHON."
}

# use_environment FOLDER REQUIREMENTS: put it first on PATH, building it if its inputs have changed.
use_environment() {
    venv=$root/$1
    inputs=$({ echo "$root ${PYTHON:-}"; cat "$root/pyproject.toml" "$root"/requirements*.txt; } | cksum)
    if [ "$(cat "$venv/inputs" 2>/dev/null)" != "$inputs" ] || [ ! -x "$venv/bin/python" ]; then
        find_python
        if ! "$python" -c 'import ensurepip' 2>/dev/null; then
            say "This Python cannot make environments. Installing the system's package."
            install_package "$("$python" -c 'import sys; print("python3.%d-venv" % sys.version_info[1])')"
        fi
        say "Installing the pinned packages into $1."
        "$python" -m venv --clear "$venv"
        "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps --no-compile \
            --requirement "$root/$2" --editable "$root"
        echo "$inputs" >"$venv/inputs"
    fi
    PATH=$venv/bin:$PATH
    # Nothing was compiled at install, so without a cache every process would compile Celery again.
    unset PYTHONDONTWRITEBYTECODE
}
