//! Where each host keeps its files.

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use mcpkeep::Result;

use super::Host;
use crate::error::invalid;

/// A file that may hold servers, and what is known about it.
#[derive(Debug, Clone, Default)]
pub struct Place {
    pub path: PathBuf,
    /// Whose dialect it is in. `None` for a file of ours, or of nobody that we know.
    pub host: Option<Host>,
    /// The project whose servers are meant.
    pub project: Option<PathBuf>,
    /// Whether those are under `projects.<path>`, as in Claude Code's own file.
    pub under_projects: bool,
    /// Whether the general `mcpkeep` entry may go in it.
    pub takes_entry: bool,
    /// Whether its host reads this very file. The host then goes on enforcing the tool filters and
    /// time-outs in it, so they are not stored.
    pub is_in_use: bool,
}

/// The folders of the user who runs us.
pub struct Folders {
    home: PathBuf,
    /// The platform's own: `Application Support` on macOS, and `AppData\Roaming` on Windows.
    config: PathBuf,
    /// Where our store is, unless `--home` says otherwise.
    pub default_store: PathBuf,
}

impl Folders {
    pub fn find() -> Result<Self> {
        let native = etcetera::base_strategy::choose_native_strategy()
            .map_err(|_| invalid("this user has no home folder", "set HOME"))?;
        Ok(Self {
            home: native.home_dir().to_owned(),
            config: match cfg!(target_os = "macos") {
                true => native.data_dir(),
                false => native.config_dir(),
            },
            default_store: native.data_dir().join("mcpkeep"),
        })
    }

    /// The host's files for the user, or for one project. They need not exist.
    pub fn places(&self, host: Host, project: Option<&Path>) -> Vec<Place> {
        let paths = match project {
            Some(project) => project_files(host)
                .iter()
                .map(|file| project.join(file))
                .collect(),
            None => self.user_files(host),
        };
        let place = |path: PathBuf| Place {
            takes_entry: !is_secondary(host, &path),
            host: Some(dialect_of(host, &path)),
            path,
            is_in_use: true,
            project: project.map(Path::to_owned),
            under_projects: false,
        };
        let mut places: Vec<_> = paths.into_iter().map(place).collect();
        if host == Host::ClaudeCode && project.is_some() {
            // First, since Claude Code prefers these to the project's own file.
            let private = Place {
                under_projects: true,
                ..place(self.claude_file())
            };
            places.insert(0, private);
        }
        places
    }

    pub fn claude_file(&self) -> PathBuf {
        self.folder("CLAUDE_CONFIG_DIR", "").join(".claude.json")
    }

    pub fn claude_settings(&self) -> PathBuf {
        self.folder("CLAUDE_CONFIG_DIR", ".claude")
            .join("settings.json")
    }

    pub fn gemini_folder(&self) -> PathBuf {
        self.folder("GEMINI_CLI_HOME", "").join(".gemini")
    }

    /// The folder that `variable` names, or else `default` in the home folder.
    fn folder(&self, variable: &str, default: &str) -> PathBuf {
        let value = std::env::var_os(variable).filter(|value| !value.is_empty());
        value.map_or_else(|| self.home.join(default), PathBuf::from)
    }

    fn user_files(&self, host: Host) -> Vec<PathBuf> {
        let (home, config) = (&self.home, &self.config);
        let xdg = self.folder("XDG_CONFIG_HOME", ".config");
        let code = config.join("Code/User");
        match host {
            Host::ClaudeDesktop => {
                let folders = store_folders("Claude_").into_iter().chain([config.clone()]);
                folders
                    .map(|folder| folder.join("Claude/claude_desktop_config.json"))
                    .collect()
            }
            Host::ClaudeCode => vec![self.claude_file()],
            Host::Cursor => vec![home.join(".cursor/mcp.json")],
            Host::Vscode => vec![
                code.join("mcp.json"),
                code.join("settings.json"),
                home.join(".copilot/mcp-config.json"),
            ],
            Host::Codex => vec![self.folder("CODEX_HOME", ".codex").join("config.toml")],
            Host::Gemini => vec![self.gemini_folder().join("settings.json")],
            Host::Windsurf => vec![
                home.join(".codeium/windsurf/mcp_config.json"),
                if cfg!(windows) { config } else { &xdg }.join("devin/mcp_config.json"),
            ],
            Host::Zed if cfg!(windows) => vec![config.join("Zed/settings.json")],
            Host::Zed if cfg!(target_os = "macos") => vec![home.join(".config/zed/settings.json")],
            Host::Zed => vec![xdg.join("zed/settings.json")],
            Host::Opencode => vec![
                xdg.join("opencode/opencode.json"),
                xdg.join("opencode/opencode.jsonc"),
            ],
            Host::Cline => vec![
                home.join(".cline/data/settings/cline_mcp_settings.json"),
                code.join("globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json"),
            ],
        }
    }
}

impl Place {
    /// A file that the user named. Its path tells whose it is, unless `host` does.
    pub fn named(path: &Path, host: Option<Host>) -> Self {
        let whole = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let is_users = |host: &Host| {
            Folders::find().is_ok_and(|folders| folders.user_files(*host).contains(&whole))
        };
        let project_of = |host: &Host| {
            let file = project_files(*host).iter().find(|f| whole.ends_with(f))?;
            let depth = Path::new(file).components().count();
            Some((*host, whole.ancestors().nth(depth)?.to_owned()))
        };
        let owner = Host::all().iter().copied().find(is_users);
        let (projects_host, project) = match owner {
            Some(_) => (None, None),
            None => Host::all().iter().find_map(project_of).unzip(),
        };
        let by_name = match whole.file_name().and_then(|name| name.to_str()) {
            Some("claude_desktop_config.json") => Some(Host::ClaudeDesktop),
            Some(".claude.json") => Some(Host::ClaudeCode),
            Some("mcp_config.json") => Some(Host::Windsurf),
            Some("cline_mcp_settings.json") => Some(Host::Cline),
            Some(name) if name.ends_with(".toml") => Some(Host::Codex),
            _ => None,
        };
        Self {
            path: path.to_owned(),
            host: host.or(owner).or(projects_host).or(by_name),
            is_in_use: owner
                .or(projects_host)
                .is_some_and(|its| host.is_none_or(|host| host == its)),
            project,
            ..Self::default()
        }
    }

    /// Whether there is a file. One that we may not look at counts, so that it is reported.
    pub fn exists(&self) -> bool {
        exists(&self.path)
    }
}

/// Whether a host only also reads this file, which other programs or teammates share.
fn is_secondary(host: Host, path: &Path) -> bool {
    path.ends_with(".mcp.json") || host == Host::Vscode && !path.ends_with("mcp.json")
}

/// VS Code also reads Claude Code's project file.
fn dialect_of(host: Host, path: &Path) -> Host {
    match path.ends_with(".mcp.json") {
        true => Host::ClaudeCode,
        false => host,
    }
}

/// On Windows, an app from the Store has its own copy of `AppData\Roaming`.
fn store_folders(package_prefix: &str) -> Vec<PathBuf> {
    let local = std::env::var_os("LOCALAPPDATA").map(PathBuf::from);
    let packages = local.and_then(|local| local.join("Packages").read_dir().ok());
    let packages = packages.into_iter().flatten().flatten();
    packages
        .filter(|package| {
            package
                .file_name()
                .to_string_lossy()
                .starts_with(package_prefix)
        })
        .map(|package| package.path().join("LocalCache/Roaming"))
        .collect()
}

pub fn exists(path: &Path) -> bool {
    use std::io::ErrorKind::{NotADirectory, NotFound};
    !matches!(path.metadata(), Err(error) if matches!(error.kind(), NotFound | NotADirectory))
}

/// A project's folder as hosts name it.
pub fn project_folder(typed: &Path) -> Result<PathBuf> {
    // Windows would give a `\\?\` path, which no host writes.
    let whole = match cfg!(windows) {
        true => std::path::absolute(typed),
        false => typed.canonicalize(),
    };
    whole.ok().filter(|path| path.is_dir()).ok_or_else(|| {
        invalid(
            format!("{} is not a folder", typed.display()),
            "give --project the project's folder, or nothing for this one",
        )
    })
}

fn project_files(host: Host) -> &'static [&'static str] {
    match host {
        Host::ClaudeCode => &[".mcp.json"],
        Host::Cursor => &[".cursor/mcp.json"],
        Host::Vscode => &[".vscode/mcp.json", ".vscode/settings.json", ".mcp.json"],
        Host::Codex => &[".codex/config.toml"],
        Host::Gemini => &[".gemini/settings.json"],
        Host::Opencode => &["opencode.json", "opencode.jsonc"],
        Host::Zed => &[".zed/settings.json"],
        Host::ClaudeDesktop | Host::Windsurf | Host::Cline => &[],
    }
}
