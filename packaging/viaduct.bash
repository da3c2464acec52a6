# shellcheck shell=bash
# Bash completion for viaduct. It reads the commands and options from --help, and so is never out of date.

_viaduct_offer() {
    mapfile -t COMPREPLY < <(compgen "$@" -- "${COMP_WORDS[COMP_CWORD]}" | sort -u)
}

_viaduct() {
    local program=${COMP_WORDS[0]} command=${COMP_WORDS[1]} help index word
    if ((COMP_CWORD == 1)); then
        _viaduct_offer -W "--help --version $("$program" --help | sed -n '/Commands:/,/^$/s/^  \([a-z]\+\) .*/\1/p')"
        return
    fi
    help=$("$program" "$command" --help 2>/dev/null) || return

    # Steps over the options and their values. Bash splits words at = and : too.
    for ((index = 2; index < COMP_CWORD; index++)); do
        word=${COMP_WORDS[index]}
        if [[ $word == [=:] ]]; then
            ((++index))
        elif [[ $word != -* ]]; then
            break
        elif [[ ${COMP_WORDS[index + 1]} != = && $help =~ \ $word(=|,\ --[a-z-]+=) ]]; then
            ((++index))
        fi
    done

    if ((index == COMP_CWORD)) && [[ ${COMP_WORDS[index]} == -* ]]; then
        _viaduct_offer -W "$(sed -n 's/^ \{2,6\}\(-., \)\?\(--[a-z-]\+\).*/\2/p' <<<"$help")"
    elif [[ $command == run ]] && ((index <= COMP_CWORD)) && declare -F _command_offset >/dev/null; then
        _command_offset "$index"
    elif [[ $command == run ]] && ((index == COMP_CWORD)); then
        _viaduct_offer -c
    fi
}

complete -o default -F _viaduct viaduct
