//! Splitting a command line into words, without a shell.

/// The words of a command for this system, or `None` if a quote is not closed.
pub fn split(line: &str) -> Option<Vec<String>> {
    match cfg!(windows) {
        true => split_keeping_backslashes(line),
        false => shlex::split(line),
    }
}

/// As [`split`] on Windows, where a backslash is part of a path and escapes nothing.
pub fn split_keeping_backslashes(line: &str) -> Option<Vec<String>> {
    const STAND_IN: &str = "\u{fdd1}";
    let words = shlex::split(&line.replace('\\', STAND_IN))?;
    Some(words.iter().map(|it| it.replace(STAND_IN, "\\")).collect())
}
