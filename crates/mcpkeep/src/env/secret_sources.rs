//! Reading a spec's `${file:…}` and `${cmd:…}`. No error quotes an argument or any output, since
//! either may be a secret.

use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use mcpkeep_core::config::TextFile;
use mcpkeep_core::hint::Part;
use mcpkeep_core::text::excerpt;
use mcpkeep_core::{Code, Error, References, Result, SecretSource, ServerSpec, Variables};
use mcpkeep_wire::{Child, Launch, Spawner};
use tokio::io::AsyncReadExt;
use tokio::time::timeout;

/// A password manager may wait for a person to unlock it.
const TIMEOUT: Duration = Duration::from_secs(60);
/// After a command has ended. A helper that it started may keep its output open.
const OUTPUT_TIMEOUT: Duration = Duration::from_millis(500);
const MAX_BYTES: usize = 64 << 10;

/// `variables`, with the value of each file and command that the spec refers to.
pub(crate) async fn read(
    spec: &ServerSpec,
    variables: &Variables,
    spawner: &dyn Spawner,
) -> Result<Variables> {
    let mut with_values = variables.clone();
    let deadline = TIMEOUT.min(spec.startup_deadline());
    for source in References::of(spec).sources {
        let words = source
            .words()?
            .into_iter()
            .map(|word| variables.expand(&word));
        let mut words = words.collect::<Result<Vec<_>>>()?.into_iter();
        let first = words.next().unwrap_or_default();
        let shown = excerpt(&first, 300);
        let (what, hint, reading) = match source {
            SecretSource::File(_) => {
                let reading = timeout(deadline, read_file(first.into())).await;
                (
                    format!("the file {shown}"),
                    "check that the file holds the secret",
                    reading,
                )
            }
            SecretSource::Command(_) => {
                let reading = timeout(deadline, run(spawner, first, words.collect())).await;
                (
                    format!("the command `{shown}`"),
                    "run it by hand, and unlock the password manager if it asks",
                    reading,
                )
            }
        };
        let late = || Err(format!("it gave none within {} s", deadline.as_secs()));
        let value = reading
            .unwrap_or_else(|_| late())
            .and_then(|bytes| value_in(&bytes))
            .map_err(|why| {
                Error::new(
                    Code::VariableUnset,
                    format!("cannot read a secret from {what}: {why}"),
                )
                .with_hint(Part::for_operator(hint))
            })?;
        with_values.set_source(source, value.into());
    }
    Ok(with_values)
}

fn value_in(bytes: &[u8]) -> Result<String, String> {
    if bytes.len() > MAX_BYTES {
        return Err(format!("it has more than {} KiB", MAX_BYTES >> 10));
    }
    let file = TextFile::decode(bytes).map_err(|error| error.message().to_owned())?;
    let value = Some(file.text().trim().replace("\r\n", "\n"));
    value
        .filter(|value| !value.is_empty())
        .ok_or("it is empty".to_owned())
}

async fn read_file(path: PathBuf) -> Result<Vec<u8>, String> {
    let reading = tokio::task::spawn_blocking(move || {
        let (file, mut bytes) = (std::fs::File::open(path)?, Vec::new());
        std::io::Read::read_to_end(
            &mut std::io::Read::take(file, MAX_BYTES as u64 + 1),
            &mut bytes,
        )?;
        Ok(bytes)
    });
    let read: std::io::Result<_> = reading.await.unwrap_or_else(|panic| Err(panic.into()));
    read.map_err(|error| error.to_string())
}

async fn run(spawner: &dyn Spawner, program: String, args: Vec<String>) -> Result<Vec<u8>, String> {
    let mut launch = Launch::default();
    (launch.command, launch.args) = (program, args);
    // A password manager finds its session through variables of its own.
    launch.inherit_all(|_| false);
    let spawned = spawner.spawn(&launch).await;
    let Child {
        stdin,
        stdout,
        mut stderr,
        mut process,
        ..
    } = spawned.map_err(|error| error.message().to_owned())?;
    drop(stdin);
    let (mut bytes, mut stdout, mut nowhere) = (
        Vec::new(),
        stdout.take(MAX_BYTES as u64 + 1),
        tokio::io::sink(),
    );
    let finishing = async {
        let mut reading = pin!(stdout.read_to_end(&mut bytes));
        tokio::select! {
            read = &mut reading => match read.map_err(|error| error.to_string())? {
                ..=MAX_BYTES => Ok(Some(process.exited().await)),
                _ => Ok::<_, String>(None),
            },
            ending = process.exited() => {
                let _ = timeout(OUTPUT_TIMEOUT, reading).await;
                Ok(Some(ending))
            }
        }
    };
    let draining = async {
        let _ = tokio::io::copy(&mut stderr, &mut nowhere).await;
        std::future::pending().await
    };
    let ending = tokio::select! {
        ending = finishing => ending?,
        never = draining => never,
    };
    match ending {
        Some(ending) if ending != "exit status 0" && bytes.len() <= MAX_BYTES => {
            Err(format!("it ended with {ending}"))
        }
        _ => Ok(bytes),
    }
}
