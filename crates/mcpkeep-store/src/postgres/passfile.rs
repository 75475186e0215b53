//! Looking a password up in libpq's password file, whose lines are `host:port:database:user:password`.

use std::path::PathBuf;

use secrecy::zeroize::Zeroizing;

use super::address::Parameters;
use crate::private_files;

/// The password of the first line that matches the first host.
pub(super) fn find(parameters: &Parameters) -> Option<String> {
    let path = parameters.get("passfile").map(PathBuf::from);
    let path = path.or_else(default_path)?;
    if private_files::is_exposed(&path) {
        let path = path.display();
        tracing::warn!("other accounts can read {path}, so it is ignored: run `chmod 600 {path}`");
        return None;
    }
    let first = |name: &str| parameters.get(name)?.split(',').next();
    let (host, user) = (first("host")?, parameters.get("user")?.as_str());
    let port = first("port").filter(|port| !port.is_empty());
    let database = parameters.get("dbname").map_or(user, String::as_str);
    let wanted = [host, port.unwrap_or("5432"), database, user];

    let text = Zeroizing::new(std::fs::read_to_string(path).ok()?);
    let lines = text.lines().filter(|line| !line.starts_with('#'));
    lines.map(fields).find_map(|mut fields| {
        if host.starts_with('/') && fields.first()? == "localhost" {
            host.clone_into(fields.first_mut()?);
        }
        let mut pairs = fields.iter().zip(wanted);
        let matches = pairs.all(|(field, wanted)| field == "*" || field == wanted);
        fields.into_iter().nth(wanted.len()).filter(|_| matches)
    })
}

fn default_path() -> Option<PathBuf> {
    match cfg!(windows) {
        true => Some(PathBuf::from(std::env::var_os("APPDATA")?).join("postgresql/pgpass.conf")),
        false => Some(std::env::home_dir()?.join(".pgpass")),
    }
}

/// A backslash escapes the character after it.
fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut characters) = (Vec::new(), String::new(), line.chars());
    while let Some(character) = characters.next() {
        match character {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(characters.next().unwrap_or(character)),
            _ => field.push(character),
        }
    }
    fields.push(field);
    fields
}
