//! Columns that fit the terminal.

use console::{Alignment, Term, measure_text_width, pad_str};

use super::bold;

const GAP: &str = "  ";
const MIN_WIDTH: usize = 8;

/// A table that fits the terminal. Nothing is truncated for a pipe.
pub fn table<const N: usize>(heads: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let stdout = Term::stdout();
    fitted(
        heads,
        rows,
        stdout.is_term().then(|| stdout.size().1.into()),
    )
}

/// Lays out cells that are already safe to print. To fit `width`, the last column shrinks first,
/// and then whichever is widest.
fn fitted<const N: usize>(
    heads: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
    width: Option<usize>,
) -> String {
    let rows: Vec<_> = [heads.map(bold)].into_iter().chain(rows).collect();
    let mut widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| measure_text_width(&row[column]))
            .max()
            .unwrap_or_default()
    });
    let needed = widths.iter().sum::<usize>() + GAP.len() * (N - 1);
    for _ in 0..needed.saturating_sub(width.unwrap_or(needed)) {
        let giving = match widths[N - 1] > MIN_WIDTH {
            true => widths.last_mut(),
            false => widths.iter_mut().max(),
        };
        if let Some(width) = giving {
            *width = width.saturating_sub(1).max(1);
        }
    }
    let line = |row: &[String; N]| {
        let fit = |(cell, width): (&String, usize)| {
            let ellipsis = (measure_text_width(cell) > width).then_some("…");
            pad_str(cell, width, Alignment::Left, ellipsis).into_owned()
        };
        let cells: Vec<_> = row.iter().zip(widths).map(fit).collect();
        format!("{}\n", cells.join(GAP).trim_end())
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drawn(width: Option<usize>) -> String {
        let rows = [
            ["日本語のサーバー", "https://mcp.example.com/mcp"],
            ["a", "b"],
        ];
        let table = fitted(
            ["NAME", "URL"],
            rows.map(|row| row.map(String::from)),
            width,
        );
        console::strip_ansi_codes(&table).into_owned()
    }

    #[test]
    fn the_last_column_gives_way_first() {
        assert_eq!(
            drawn(Some(30)).lines().nth(1),
            Some("日本語のサーバー  https://mcp…")
        );
        assert!(drawn(None).contains("https://mcp.example.com/mcp"));
    }

    #[test]
    fn no_line_is_wider_than_the_terminal() {
        for width in 4..60 {
            let table = drawn(Some(width));
            assert!(
                table.lines().all(|line| measure_text_width(line) <= width),
                "{table}"
            );
        }
    }
}
