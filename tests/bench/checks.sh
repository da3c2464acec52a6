# shellcheck shell=bash
# What the scripts here share.

scratch=$(mktemp -d)
trap 'jobs -p | xargs -r kill -KILL 2>/dev/null || true; rm -r "$scratch"' EXIT

die() {
    echo "FAILED: $*" >&2
    exit 1
}

# contains FILE TEXT
contains() {
    grep -qF -- "$2" "$1" || die "expected '$2' in: $(<"$1")"
}

# refuses TEXT COMMAND...: the command must fail without crashing, and say TEXT.
refuses() {
    local status=0
    "${@:2}" >/dev/null 2>"$scratch/errors" || status=$?
    ((status > 0 && status < 125)) || die "status $status from: ${*:2}"
    contains "$scratch/errors" "$1"
}
