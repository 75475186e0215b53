function __fish_mcpkeep_names
    set -l line (commandline -cp | string collect)
    set -g __fish_mcpkeep_found (mcpkeep completions --names-for "$line" 2>/dev/null)
    set -q __fish_mcpkeep_found[1]
end
complete -c mcpkeep -n __fish_mcpkeep_names -f -a '$__fish_mcpkeep_found'
complete -c mcpkeep -n __fish_mcpkeep_names -l only -x -a '$__fish_mcpkeep_found'
