# shellcheck shell=bash
# Assertions for tests that are scripts.

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# expect STATUS PATTERN COMMAND...: the pattern must match what it prints, on stdout and stderr together.
expect() {
    local output status=0
    output=$("${@:3}" 2>&1) || status=$?
    [[ $status == "$1" && $output =~ $2 ]] || fail "${*:3}: wanted $1 and /$2/, but got $status and: $output"
}
