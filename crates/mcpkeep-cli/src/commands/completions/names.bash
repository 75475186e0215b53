    COMPREPLY=($(mcpkeep completions --names-for "${COMP_LINE:0:COMP_POINT}" 2>/dev/null))
    if [[ ${#COMPREPLY[@]} -gt 0 ]]; then
        return 0
    fi
