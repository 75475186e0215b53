//! Standard input and output for `mcpkeep stdio`.
//!
//! Tokio's `stdin` and `stdout` send every read and write to another thread, which costs more than
//! the rest of a call. So pipes and sockets are made non-blocking and polled directly.

use std::pin::Pin;

use tokio::io::{AsyncRead, AsyncWrite, stdin, stdout};

pub struct Stdio {
    pub input: Pin<Box<dyn AsyncRead>>,
    pub output: Pin<Box<dyn AsyncWrite>>,
    /// Dropped last, since `input` and `output` may be one socket.
    #[cfg(unix)]
    _modes: unix::Modes,
}

#[cfg(not(unix))]
impl Stdio {
    pub fn open() -> Self {
        Self {
            input: Box::pin(stdin()),
            output: Box::pin(stdout()),
        }
    }
}

#[cfg(unix)]
mod unix {
    use std::io;
    use std::os::fd::{AsFd, OwnedFd};

    use rustix::fs::{FileType, OFlags, fcntl_getfl, fcntl_setfl, fstat};
    use tokio::net::unix::pipe::{Receiver, Sender};

    use super::{Stdio, stdin, stdout};

    impl Stdio {
        pub fn open() -> Self {
            let mut modes = Modes::default();
            Self {
                input: match modes.unblock(io::stdin(), Receiver::from_owned_fd_unchecked) {
                    Some(input) => Box::pin(input),
                    None => Box::pin(stdin()),
                },
                output: match modes.unblock(io::stdout(), Sender::from_owned_fd_unchecked) {
                    Some(output) => Box::pin(output),
                    None => Box::pin(stdout()),
                },
                _modes: modes,
            }
        }
    }

    /// The streams' original flags, restored on drop since the parent process may share the
    /// streams.
    #[derive(Default)]
    pub struct Modes(Vec<(OwnedFd, OFlags)>);

    impl Modes {
        fn unblock<T>(
            &mut self,
            stream: impl AsFd,
            register: impl FnOnce(OwnedFd) -> io::Result<T>,
        ) -> Option<T> {
            let file = fstat(&stream).ok()?;
            let kind = FileType::from_raw_mode(file.st_mode);
            // Whatever writes to stderr expects it to block.
            let is_stderr = fstat(io::stderr())
                .is_ok_and(|log| (log.st_dev, log.st_ino) == (file.st_dev, file.st_ino));
            if is_stderr || !matches!(kind, FileType::Fifo | FileType::Socket) {
                return None;
            }
            let copy = || stream.as_fd().try_clone_to_owned().ok();
            let (registered, kept) = (register(copy()?).ok()?, copy()?);
            let mode = fcntl_getfl(&kept).ok()?;
            fcntl_setfl(&kept, mode | OFlags::NONBLOCK).ok()?;
            self.0.push((kept, mode));
            Some(registered)
        }
    }

    impl Drop for Modes {
        fn drop(&mut self) {
            for (stream, mode) in self.0.iter().rev() {
                let _ = fcntl_setfl(stream, *mode);
            }
        }
    }
}
