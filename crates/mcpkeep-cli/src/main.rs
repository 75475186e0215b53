//! The `mcpkeep` program.

fn main() -> std::process::ExitCode {
    mcpkeep_cli::main()
}
