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

# expect_healthy PATTERN COMMAND...: the same for one that succeeds, with nothing for Viaduct to explain.
expect_healthy() {
    local output
    output=$("${@:2}" 2>&1) || fail "${*:2}: exited with $? and: $output"
    [[ $output =~ $1 && $output != *'viaduct: '* ]] || fail "${*:2}: wanted /$1/ and no explanation, but got: $output"
}

# expect_unexplained LOG
expect_unexplained() {
    ! grep 'viaduct: ' "$1" >&2 || fail "$1 has an explanation, though the run was healthy"
}
