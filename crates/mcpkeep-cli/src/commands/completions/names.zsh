    local -a names
    names=(${(f)"$(mcpkeep completions --names-for "${words[1,CURRENT-1]} $PREFIX" 2>/dev/null)"})
    if (( $#names )); then
        compset -P '--*='
        compadd -a names
        return
    fi
