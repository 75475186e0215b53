//! The variables that a server gets. Ours may hold keys, so by default it inherits only those
//! listed here.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};

use mcpkeep_core::{Code, Error, Result};

use crate::Launch;

/// In upper case. A name in any case matches, since proxy variables come in both.
const INHERITED: &[&str] = &[
    // The user, folders and locale.
    "PATH HOME USER LOGNAME SHELL TERM TZ LANG LANGUAGE TMPDIR TMP TEMP",
    "XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME XDG_RUNTIME_DIR",
    "LC_ALL LC_COLLATE LC_CTYPE LC_MESSAGES LC_MONETARY LC_NUMERIC LC_TIME",
    // The desktop, for a server that opens a window or uses the keyring.
    "DISPLAY XAUTHORITY WAYLAND_DISPLAY DBUS_SESSION_BUS_ADDRESS XDG_SESSION_TYPE",
    "XDG_CURRENT_DESKTOP XDG_CONFIG_DIRS XDG_DATA_DIRS",
    // Proxies and certificates, which a launcher needs to download the server.
    "HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY",
    "SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE",
    // Windows.
    "SYSTEMROOT SYSTEMDRIVE WINDIR COMSPEC PATHEXT OS PROCESSOR_ARCHITECTURE NUMBER_OF_PROCESSORS",
    "USERNAME USERDOMAIN USERPROFILE HOMEDRIVE HOMEPATH APPDATA LOCALAPPDATA",
    "PROGRAMDATA PROGRAMFILES PROGRAMFILES(X86) PROGRAMW6432",
];

const PATH: &str = "PATH";
const PATH_IF_UNSET: &str = if cfg!(unix) {
    "/usr/local/bin:/usr/bin:/bin"
} else {
    ""
};

pub(super) struct Environment(BTreeMap<String, OsString>);

impl Environment {
    pub(super) fn new(
        ours: impl IntoIterator<Item = (OsString, OsString)>,
        launch: &Launch,
    ) -> Result<Self> {
        let mut environment = Self(BTreeMap::new());
        environment.set_path(PATH_IF_UNSET.into());
        if cfg!(windows) {
            // Without it, a batch file such as `npx.cmd` may not find the programs that it runs.
            environment.set("PATHEXT", ".COM;.EXE;.BAT;.CMD".into());
        }
        let inherited = launch.inherited.clone();
        for (name, value) in inherited.unwrap_or_else(|| select(ours, |_| true)) {
            environment.set(&name, value);
        }
        for (name, value) in &launch.env {
            if name.is_empty() || name.contains(['=', '\0']) {
                // Such a name is likely to be a whole assignment, secret included.
                let message = "the name of an environment variable is empty, or has `=` in it";
                return Err(Error::new(Code::SpawnFailed, message)
                    .with_hint("give each variable's name and value separately"));
            }
            environment.set(name, value.expose().into());
        }
        Ok(environment)
    }

    pub(super) fn path(&self) -> &OsStr {
        self.0.get(PATH).map_or(OsStr::new(""), |path| path)
    }

    pub(super) fn set_path(&mut self, path: OsString) {
        self.set(PATH, path);
    }

    pub(super) fn into_variables(self) -> BTreeMap<String, OsString> {
        self.0
    }

    /// Windows ignores the case of a name, and spells this one `Path`.
    fn set(&mut self, name: &str, value: OsString) {
        let same = |known: &&String| cfg!(windows) && known.eq_ignore_ascii_case(name);
        let name = self.0.keys().find(same).map_or(name, |known| known);
        self.0.insert(name.to_owned(), value);
    }
}

/// Our environment, as [`Launch::inherit_all`] describes.
pub(crate) fn inheritable(withhold: impl Fn(&str) -> bool) -> BTreeMap<String, OsString> {
    select(std::env::vars_os(), withhold)
}

fn select(
    ours: impl IntoIterator<Item = (OsString, OsString)>,
    withhold: impl Fn(&str) -> bool,
) -> BTreeMap<String, OsString> {
    let is_own = |name: &str| name.to_ascii_uppercase().starts_with("MCPKEEP_");
    let named = ours
        .into_iter()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
    named
        .filter(|(name, _)| is_inherited(name) || !is_own(name) && !withhold(name))
        .collect()
}

fn is_inherited(name: &str) -> bool {
    let mut inherited = INHERITED.iter().flat_map(|names| names.split(' '));
    inherited.any(|known| known.eq_ignore_ascii_case(name))
}
