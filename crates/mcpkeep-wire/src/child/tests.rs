use std::fs;
use std::os::unix::fs::symlink;

use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::time::timeout;

use super::*;

const TIMEOUT: Duration = Duration::from_secs(120);
/// A grandchild that ignores EOF and SIGTERM. It holds stdout, so that closes only when it dies.
const STUBBORN: &str = "(trap '' TERM HUP; echo up; exec sleep 600) &";

fn launch(command: &str, env: &[(&str, &str)]) -> Launch {
    let env = env.iter().map(|(k, v)| ((*k).to_owned(), (*v).into()));
    Launch {
        command: command.to_owned(),
        env: env.collect(),
        ..Launch::default()
    }
}

fn running(script: &str, launch: Launch) -> Launch {
    let args = vec!["-c".to_owned(), script.to_owned()];
    Launch { args, ..launch }
}

async fn shell(script: &str) -> Child {
    let launch = running(script, launch("sh", &[]));
    SystemSpawner.spawn(&launch).await.unwrap()
}

/// Starts a script, and waits for it to print `up`.
async fn shell_up(script: &str) -> Child {
    let mut child = shell(script).await;
    let mut line = [0; 3];
    let read = timeout(TIMEOUT, child.stdout.read_exact(&mut line));
    read.await.unwrap().unwrap();
    assert_eq!(&line, b"up\n");
    child
}

/// Ends only when every process that holds the pipe is gone.
async fn rest(mut pipe: impl AsyncRead + Unpin) -> String {
    let mut text = String::new();
    let read = timeout(TIMEOUT, pipe.read_to_string(&mut text));
    read.await.expect("a process is still alive").unwrap();
    text
}

async fn output(launch: &Launch) -> String {
    let child = SystemSpawner.spawn(launch).await.unwrap();
    rest(child.stdout).await
}

async fn failure(launch: &Launch) -> Error {
    SystemSpawner.spawn(launch).await.err().unwrap()
}

/// A folder whose `bin/tool` is a link to the shell.
fn installation() -> (TempDir, PathBuf) {
    let root = TempDir::new().unwrap();
    let bin = root.path().join("bin");
    fs::create_dir(&bin).unwrap();
    symlink("/bin/sh", bin.join("tool")).unwrap();
    (root, bin)
}

#[tokio::test]
async fn arguments_and_pipes_pass_through_untouched() {
    let script = r#"read -r line; printf '%s|' "$line" "$0" "$@"; echo oops >&2; exit 3"#;
    let mut launch = running(script, launch("sh", &[]));
    launch.args.extend(["a b", "$HOME;*", ""].map(String::from));
    let mut child = SystemSpawner.spawn(&launch).await.unwrap();
    child.stdin.write_all(b"hello\n").await.unwrap();
    assert_eq!(rest(child.stdout).await, "hello|a b|$HOME;*||");
    assert_eq!(rest(child.stderr).await, "oops\n");
    assert_eq!(child.process.exited().await, "exit status 3");
    child.process.stop().await;
    assert_eq!(child.process.exited().await, "exit status 3");
}

#[test]
fn only_a_small_base_environment_is_inherited() {
    let ours = "HOME https_proxy LC_ALL TZ MCPKEEP_MASTER_KEY MCPKEEP_DATABASE_URL GITHUB_TOKEN";
    let ours = ours.split(' ').map(|name| (name.into(), "ours".into()));
    let launch = launch("sh", &[("TZ", "its"), ("TOKEN", "its")]);
    let variables = Environment::new(ours, &launch).unwrap().into_variables();
    let variables = variables
        .iter()
        .map(|(k, v)| format!("{k}={}", v.display()));
    assert_eq!(
        variables.collect::<Vec<_>>().join(" "),
        "HOME=ours LC_ALL=ours PATH=/usr/local/bin:/usr/bin:/bin TOKEN=its TZ=its https_proxy=ours"
    );
}

#[tokio::test]
async fn a_command_is_found_on_the_servers_own_path_or_from_its_directory() {
    let (root, bin) = installation();
    let mut on_path = launch("tool", &[("PATH", bin.to_str().unwrap())]);
    on_path.found_at = Some("/bin/sh".into());
    assert_eq!(SystemSpawner.locate(&on_path).unwrap(), bin.join("tool"));

    for mut relative in [
        launch("./bin/tool", &[]),
        launch("tool", &[("PATH", "bin")]),
    ] {
        relative.cwd = Some(root.path().to_owned());
        assert_eq!(SystemSpawner.locate(&relative).unwrap(), bin.join("tool"));
        let cwd = output(&running("pwd -P", relative)).await;
        assert_eq!(Path::new(cwd.trim()), root.path().canonicalize().unwrap());
    }
}

#[tokio::test]
async fn a_command_off_the_path_brings_its_folder_along() {
    let (_root, bin) = installation();
    let (tool, short) = (bin.join("tool"), [("PATH", "/short")]);
    let mut remembered = running("echo $PATH", launch("tool", &short));
    remembered.found_at = Some(tool.clone());
    assert_eq!(
        output(&remembered).await,
        format!("{}:/short\n", bin.display())
    );

    let absolute = running("echo $PATH", launch(tool.to_str().unwrap(), &short));
    assert_eq!(
        output(&absolute).await,
        format!("/short:{}\n", bin.display())
    );
}

#[tokio::test]
async fn a_desktop_apps_bare_path_gains_the_package_managers_folders() {
    const BARE: &str = "/usr/bin:/bin:/usr/sbin:/sbin";
    let from_desktop = |command| Launch {
        inherited: Some([("PATH".to_owned(), BARE.into())].into()),
        ..running("echo $PATH", launch(command, &[]))
    };
    assert_eq!(
        output(&from_desktop("sh")).await,
        format!("{BARE}:/opt/homebrew/bin:/usr/local/bin\n")
    );
    let error = failure(&from_desktop("no-such-tool")).await;
    assert!(error.message().contains("/opt/homebrew/bin"), "{error}");

    let chosen = running("echo $PATH", launch("sh", &[("PATH", BARE)]));
    assert_eq!(output(&chosen).await, format!("{BARE}\n"));
}

#[tokio::test]
async fn a_missing_command_says_where_we_looked_and_what_was_meant() {
    let path = [("PATH", "/nowhere/a:/nowhere/b")];
    let mut moved = launch("tool", &path);
    moved.found_at = Some("/nowhere/old/tool".into());
    for (launch, message, hint) in [
        (
            moved,
            "`tool` in /nowhere/a, /nowhere/b; it is no longer at /nowhere/old",
            "install",
        ),
        (
            launch("npx -y @a/b --key=hunter2", &path),
            "`npx …` in /nowhere/a",
            "arguments",
        ),
        (
            launch("~/bin/no-such-tool", &path),
            "`~/bin/no-such-tool` from /",
            "${HOME}",
        ),
        (launch("/nowhere/tool", &path), "`/nowhere/tool`", "install"),
        (launch("", &[("PATH", "")]), "PATH is empty", "install"),
    ] {
        let error = failure(&launch).await;
        assert_eq!(error.code(), Code::CommandNotFound);
        assert!(error.message().contains(message), "{error}");
        assert!(error.hint().unwrap().contains(hint), "{error:?}");
        assert!(!format!("{error:?}").contains("hunter2"));
    }
}

#[tokio::test]
async fn a_command_that_cannot_start_says_why() {
    let (root, bin) = installation();
    let within = |cwd: PathBuf, launch| Launch {
        cwd: Some(cwd),
        ..launch
    };
    // A child writes the script: one that we had open could be busy in another test's fork.
    let script = "echo '#!/nowhere/python' > orphan; chmod +x orphan; : > plain";
    output(&within(bin.clone(), running(script, launch("sh", &[])))).await;
    let path = [("PATH", bin.to_str().unwrap())];
    for (launch, advice) in [
        (launch("plain", &path), "chmod +x"),
        (within(bin.clone(), launch("./plain", &[])), "chmod +x"),
        (launch("orphan", &path), "interpreter"),
        (within(root.path().join("gone"), launch("sh", &[])), "`cwd`"),
        (within(bin.join("plain"), launch("sh", &[])), "`cwd`"),
        (launch("sh", &[("KEY=hunter2", "")]), "separately"),
        (launch("sh", &[("KEY", "hunter2\0")]), "environment"),
    ] {
        let error = failure(&launch).await;
        assert_eq!(error.code(), Code::SpawnFailed, "{error}");
        assert!(error.hint().unwrap().contains(advice), "{error:?}");
        // A variable's name is refused by our own check, so that failure has no cause.
        let cause = std::error::Error::source(&error);
        assert_eq!(
            cause.is_some_and(|cause| cause.is::<std::io::Error>()),
            advice != "separately"
        );
        assert!(!format!("{error:?}").contains("hunter2"));
    }
}

#[tokio::test]
async fn waiting_for_the_exit_can_be_cancelled_and_repeated() {
    let mut child = shell("read -r _; kill -s KILL $$").await;
    assert!(
        timeout(Duration::from_millis(10), child.process.exited())
            .await
            .is_err()
    );
    drop(child.stdin);
    assert_eq!(child.process.exited().await, "signal 9");
}

#[tokio::test]
async fn stopping_asks_before_it_kills() {
    for (script, ending) in [
        ("echo up; exec sleep 600", "signal 15"),
        ("trap '' TERM; echo up; exec sleep 600", "signal 9"),
    ] {
        let mut child = shell_up(script).await;
        drop(child.stdin);
        child.process.stop().await;
        assert_eq!(child.process.exited().await, ending);
    }
}

#[tokio::test]
async fn stopping_ends_a_stubborn_grandchild_even_after_its_launcher_has_gone() {
    let mut child = shell_up(STUBBORN).await;
    assert_eq!(child.process.exited().await, "exit status 0");
    child.process.stop().await;
    assert_eq!(rest(child.stdout).await, "");
    child.process.stop().await;
}

#[tokio::test]
async fn dropping_kills_the_whole_group_and_no_other() {
    let child = shell_up(&format!("{STUBBORN} wait")).await;
    let bystander = shell_up("echo up; read -r _; echo alive").await;
    drop(child.process);
    assert_eq!(rest(child.stdout).await, "");
    drop(bystander.stdin);
    assert_eq!(rest(bystander.stdout).await, "alive\n");
}

#[tokio::test]
#[ignore = "the next test runs it as a child process"]
async fn parent_of_stubborn_servers() {
    let Ok(fifo) = std::env::var("MCPKEEP_TEST_FIFO") else {
        return;
    };
    let hold = format!("exec 3>'{fifo}'; echo \"[$MCPKEEP_TEST_FIFO]\" >&3; {STUBBORN}");
    let _waiting = shell_up(&format!("{hold} wait")).await;
    let mut exited = shell_up(&hold).await;
    exited.process.exited().await;
    println!("servers are up");
    tokio::time::sleep(TIMEOUT).await;
}

#[tokio::test]
async fn no_orphan_outlives_a_kill_of_our_whole_process_group() {
    let folder = TempDir::new().unwrap();
    let fifo = folder.path().join("fifo");
    assert!(
        Command::new("mkfifo")
            .arg(&fifo)
            .status()
            .await
            .unwrap()
            .success()
    );
    let mut cat = Command::new("cat");
    let cat = cat.arg(&fifo).stdout(Stdio::piped()).kill_on_drop(true);
    let mut cat = cat.spawn().unwrap();

    let mut parent = Command::new(std::env::current_exe().unwrap())
        .args(["parent_of_stubborn_servers", "--ignored", "--nocapture"])
        .env("MCPKEEP_TEST_FIFO", &fifo)
        .stdout(Stdio::piped())
        .process_group(0)
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(parent.stdout.take().unwrap()).lines();
    while !lines
        .next_line()
        .await
        .unwrap()
        .unwrap()
        .ends_with("servers are up")
    {}
    let group = Pid::from_raw(parent.id().unwrap().try_into().unwrap());
    kill_process_group(group.unwrap(), Signal::KILL).unwrap();

    // The brackets are empty because the servers did not inherit the parent's variable.
    assert_eq!(rest(cat.stdout.take().unwrap()).await, "[]\n[]\n");
}
