//! Opening a link in the person's browser. The link is always printed too, so failure is no error.

use std::path::Path;
use std::process::{Command, Stdio};

const TEXT_BROWSERS: [&str; 9] = [
    "browsh",
    "carbonyl",
    "curl",
    "elinks",
    "links",
    "links2",
    "lynx",
    "w3m",
    "www-browser",
];

/// Returns at once. `BROWSER` overrides the system's choice.
pub fn open(url: &str) {
    if !url.starts_with("https://") && !url.starts_with("http://") {
        return;
    }
    match std::env::var("BROWSER") {
        Ok(choices) if !choices.is_empty() => {
            let mut choices = std::env::split_paths(&choices);
            let _ = choices.any(|choice| choice.to_str().is_some_and(|line| launch(line, url)));
        }
        _ => open_default(url),
    }
}

#[cfg(any(windows, target_os = "macos"))]
fn open_default(url: &str) {
    let url = url.to_owned();
    let _ = std::thread::Builder::new().spawn(move || webbrowser::open(&url));
}

/// The `webbrowser` crate would fall back on a text browser here, and give it the terminal.
#[cfg(not(any(windows, target_os = "macos")))]
fn open_default(url: &str) {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    let has_display = is_set("DISPLAY") || is_set("WAYLAND_DISPLAY");
    let openers = [
        ("wslview", is_set("WSL_DISTRO_NAME")),
        ("xdg-open", has_display),
        ("gio open", has_display),
    ];
    let _ = openers
        .iter()
        .any(|(opener, applies)| *applies && launch(opener, url));
}

/// `line` is a program, or a program and its arguments, among which `%s` stands for the link.
fn launch(line: &str, url: &str) -> bool {
    let words: Vec<_> = match Path::new(line).is_file() {
        true => vec![line],
        false => line.split_whitespace().collect(),
    };
    let [program, arguments @ ..] = &words[..] else {
        return false;
    };
    if TEXT_BROWSERS
        .iter()
        .any(|name| Path::new(program).ends_with(name))
    {
        return false;
    }
    let mut command = Command::new(program);
    command.args(arguments.iter().map(|word| word.replace("%s", url)));
    if !line.contains("%s") {
        command.arg(url);
    }
    command
        .env_remove("MCPKEEP_MASTER_KEY")
        .env_remove("MCPKEEP_DATABASE_URL");
    // In its own process group, the browser cannot read our terminal and survives a Ctrl-C.
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .is_ok()
}
