//! Correcting what this process inherits from its parent.

const OPEN_FILES: usize = 65_536;

/// Raises the limit on open files. It is 256 on macOS and often 1,024 elsewhere, and each
/// connection takes one file, and each local server about five.
#[cfg(unix)]
pub fn prepare() {
    use rustix::process::{Resource, getrlimit, setrlimit};

    // macOS may refuse more than the second, whatever its hard limit says.
    for wanted in [OPEN_FILES as u64, 10_240] {
        let mut limit = getrlimit(Resource::Nofile);
        let allowed = limit.maximum.map_or(wanted, |most| most.min(wanted));
        limit.current = limit.current.map(|current| current.max(allowed));
        if setrlimit(Resource::Nofile, limit).is_ok() {
            break;
        }
    }
}

/// Keeps our standard streams from our children. Windows gives a child every inheritable handle,
/// so a broker would hold our output open after we end, and whoever reads it would wait.
#[cfg(windows)]
#[expect(unsafe_code, reason = "no safe call changes a handle's flags")]
pub fn prepare() {
    use std::io::{stderr, stdin, stdout};
    use std::os::windows::io::AsRawHandle;

    use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};

    for stream in [
        stdin().as_raw_handle(),
        stdout().as_raw_handle(),
        stderr().as_raw_handle(),
    ] {
        // SAFETY: the call touches no memory of ours, and only fails if the stream is absent.
        unsafe { SetHandleInformation(stream, HANDLE_FLAG_INHERIT, 0) };
    }
}

/// How many files this process may have open.
#[cfg(unix)]
pub fn max_open_files() -> usize {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    limit.map_or(OPEN_FILES, |files| files.try_into().unwrap_or(OPEN_FILES))
}

#[cfg(windows)]
pub fn max_open_files() -> usize {
    OPEN_FILES
}
