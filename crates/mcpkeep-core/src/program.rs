//! Which words of a command line say what program runs, and which are that program's arguments.
//!
//! `npx -y a` and `npx -y b` share a command but are different programs, which must not get each
//! other's secrets. If a launcher's option is ambiguous, it counts as part of the program.

/// Commands that run the package, image, script or server that their arguments name.
const LAUNCHERS: &str = "npx npm pnpm pnpx yarn bun bunx deno node nodejs tsx ts-node \
    uv uvx pipx poetry pdm pipenv hatch pixi python pythonw pypy py fastmcp mcp \
    docker podman nerdctl java jbang dotnet dnx go cargo ruby bundle perl php lua \
    sh bash zsh dash fish cmd env sudo doas nice nohup stdbuf dotenv \
    mcp-remote mcp-proxy @smithery/cli";
/// Launchers whose program cannot be told from its arguments.
const OPAQUE_LAUNCHERS: &str = "ssh kubectl wsl powershell pwsh conda mamba micromamba mise asdf \
    nix direnv op doppler timeout supergateway";
const CONTAINER_LAUNCHERS: &str = "docker podman nerdctl";
/// A launcher's arguments that take no value and do not affect which program runs.
const FILLERS: &str = "run dlx x tool /c /d /s -- -y --yes -q --quiet --silent --rm -A";
const CONTAINER_FILLERS: &str = "-i -t -it --interactive --init";
/// A launcher's other subcommands, which are not yet the program's name.
const SUBCOMMANDS: &str = "exec task serve workspace run-script dev shell";
/// A launcher's options that the program's own name follows.
const PROGRAM_OPTIONS: &str = "-m -jar";
/// Options of `docker run` whose values do not affect which image runs.
const CONTAINER_OPTIONS: &str = "-e --env -v --volume --mount -p --publish -w --workdir --name \
    --network -m --memory --cpus --pull -u --user";

/// The arguments that choose what `command` runs, without their versions.
pub(crate) fn program_words<'a>(command: &'a str, args: &'a [String]) -> Vec<&'a str> {
    let (mut words, mut args) = (Vec::new(), args.iter().map(String::as_str));
    let mut launcher = base_name(command);
    while is_among(LAUNCHERS, &launcher) {
        let Some(program) = next_program(&launcher, &mut args, &mut words) else {
            return words;
        };
        words.push(program);
        launcher = base_name(program);
    }
    if is_among(OPAQUE_LAUNCHERS, &launcher) {
        words.extend(args);
    }
    words
}

/// Reads a launcher's own words into `words`, up to the name of what it runs.
fn next_program<'a>(
    launcher: &str,
    args: &mut impl Iterator<Item = &'a str>,
    words: &mut Vec<&'a str>,
) -> Option<&'a str> {
    let is_container = is_among(CONTAINER_LAUNCHERS, launcher);
    // Whether the next word may be the value of an option that is not known here.
    let mut may_be_value = false;
    let mut has_run = false;
    while let Some(arg) = args.next() {
        let (option, has_value) = arg.split_once('=').map_or((arg, false), |(o, _)| (o, true));
        has_run |= arg == "run" && !words.contains(&"compose");
        if is_container && is_among(CONTAINER_OPTIONS, option) {
            if !has_value {
                args.next();
            }
            may_be_value = false;
        } else if is_among(FILLERS, arg) || (is_container && is_among(CONTAINER_FILLERS, arg)) {
            may_be_value = false;
        } else if arg.starts_with('-') {
            words.push(arg);
            may_be_value = !has_value && !is_among(PROGRAM_OPTIONS, arg);
        } else if may_be_value
            || has_value
            || is_among(SUBCOMMANDS, arg)
            || (is_container && !has_run)
        {
            words.push(arg);
            may_be_value = false;
        } else {
            return Some(without_version(arg, is_container));
        }
    }
    None
}

/// `a` for `a@1.2`, `a@latest` or the image `a:1.2`, but not for the alias `a@npm:b`.
fn without_version(program: &str, is_image: bool) -> &str {
    let is_version = |text: &str| {
        let is_number = text.starts_with(|c: char| c.is_ascii_digit() || "^~".contains(c));
        (is_image || is_number || matches!(text, "latest" | "next")) && !text.contains(['/', ':'])
    };
    let is_name = !program.contains("://") && !program.contains(' ');
    match program.rsplit_once(if is_image { ':' } else { '@' }) {
        Some((name, version)) if is_name && !name.is_empty() && is_version(version) => name,
        _ => program,
    }
}

/// `python` for `C:\bin\Python3.12.exe`.
fn base_name(command: &str) -> String {
    let file = match command.starts_with('@') {
        true => command,
        false => command.rsplit(['/', '\\']).next().unwrap_or_default(),
    };
    let file = file.to_ascii_lowercase();
    let mut extensions = [".exe", ".cmd", ".bat"].iter();
    let bare = extensions.find_map(|extension| file.strip_suffix(extension));
    let is_of_version = |c: char| c.is_ascii_digit() || c == '.';
    bare.unwrap_or(&file)
        .trim_end_matches(is_of_version)
        .to_owned()
}

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

#[cfg(test)]
mod tests {
    use crate::ServerSpec;

    fn are_one(a: &str, b: &str) -> bool {
        let spec = |line: &str| {
            let mut words = line.split(' ');
            ServerSpec::local(words.next().unwrap(), words)
        };
        spec(a).is_same_server(&spec(b))
    }

    #[test]
    fn other_arguments_or_another_version_leave_the_program_the_same() {
        for (a, b) in [
            ("server /a", "server /b --verbose"),
            ("npx -y @org/files /a", "npx @org/files@1.2 /b /c"),
            ("uvx --from tools git -r a", "uvx --from tools git -r b"),
            ("python3.12 -m server a", "python3.12 -m server b"),
            ("uv run python s.py a", "uv run python s.py b"),
            ("cmd /c npx -y a 1", "cmd /c npx -y a 2"),
            ("docker run -i -v a:/a a:1", "docker run -i -e B a:2 --ro"),
            ("npx mcp-remote http://a", "npx mcp-remote http://a --debug"),
        ] {
            assert!(are_one(a, b), "{a}");
        }
    }

    #[test]
    fn a_launcher_that_runs_something_else_is_another_program() {
        for (a, b) in [
            ("a x", "b x"),
            ("npx -y a", "npx -y b"),
            ("npx -y @a/x", "npx -y @b/x"),
            ("npx a@1", "npx a@npm:b"),
            ("npx -p a run-it", "npx -p b run-it"),
            ("npx --registry r a", "npx --registry r b"),
            ("uvx --from a x", "uvx --from=b x"),
            ("uv --directory a run s.py", "uv --directory b run s.py"),
            ("/bin/Node.exe a.js", "/bin/Node.exe b.js"),
            ("python3 -u -m a", "python3 -u -m b"),
            ("uvx -i index a", "uvx -i index b"),
            ("deno task a", "deno task b"),
            ("sh -c a", "sh -c b"),
            ("env K=1 npx -y a", "env K=1 npx -y b"),
            ("cmd /c npx -y a", "cmd /c npx -y b"),
            ("docker run -i --rm -e K a", "docker run -i --rm -e K b"),
            ("docker run host:1/a", "docker run host:1/b"),
            ("docker exec -i box a", "docker exec -i box b"),
            ("docker compose run a", "docker compose run b"),
            ("ssh box a", "ssh box b"),
            ("npx mcp-remote@1 http://a", "npx mcp-remote@1 http://b"),
        ] {
            assert!(!are_one(a, b), "{a}");
        }
    }
}
