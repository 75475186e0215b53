//! A project's folder: the agent that holds its servers, and which of its files others get too.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use mcpkeep::DEFAULT_NAME;
use sha2::{Digest, Sha256};

use super::names;

const GIT_TIMEOUT: Duration = Duration::from_secs(10);

/// The agent that the user named, or else the project's own, such as `shop-1f0c9a7e`.
pub fn agent_name(named: &str, project: Option<&Path>) -> String {
    let Some(project) = project.filter(|_| named == DEFAULT_NAME) else {
        return named.to_owned();
    };
    let project = project.canonicalize().unwrap_or(project.to_owned());
    let digest = hex::encode(&Sha256::digest(project.as_os_str().as_encoded_bytes())[..4]);
    let folder = project.file_name().unwrap_or_default().to_string_lossy();
    names::usable(&folder, "").map_or(digest.clone(), |name| format!("{name}-{digest}"))
}

/// Whether a file is in a Git repository that does not ignore it. If Git cannot say, it counts as
/// committed.
pub async fn is_committed(project: &Path, file: &Path) -> bool {
    if !project
        .ancestors()
        .any(|folder| folder.join(".git").exists())
    {
        return false;
    }
    let mut git = tokio::process::Command::new("git");
    git.args(["-c", "core.fsmonitor=false", "check-ignore", "--quiet"])
        .arg(file);
    git.current_dir(project)
        .stdin(Stdio::null())
        .stderr(Stdio::null())
        .kill_on_drop(true);
    let answer = tokio::time::timeout(GIT_TIMEOUT, git.status()).await;
    !matches!(answer, Ok(Ok(status)) if status.success())
}

/// Whether the project's Git repository is checked out in more than one folder.
pub fn has_worktrees(project: &Path) -> bool {
    let mut folders = project.ancestors();
    let Some(root) = folders.find(|folder| folder.join(".git").exists()) else {
        return false;
    };
    // In a linked worktree or a submodule, `.git` is a file that names the real folder.
    let link = std::fs::read_to_string(root.join(".git")).unwrap_or_default();
    let git = root.join(link.strip_prefix("gitdir:").map_or(".git", str::trim));
    let linked = git.join("worktrees").read_dir();
    git.join("commondir").exists() || linked.is_ok_and(|mut all| all.next().is_some())
}
