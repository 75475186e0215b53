//! The results, as the tables of docs/performance.md.

use std::fmt;

use crate::chart::Panel;

#[derive(Default)]
pub struct Report {
    rows: Vec<Row>,
    pub panels: Vec<Panel>,
}

struct Row {
    measure: String,
    ours: String,
    beside: String,
    target: String,
    is_met: bool,
}

/// A figure of ours, and the figure that it is held against.
pub struct Pair<'a> {
    pub unit: &'a str,
    pub ours: f64,
    pub other: (&'a str, f64),
}

impl Report {
    pub fn ratio(&mut self, measure: &str, pair: Pair<'_>, most: f64) {
        self.push_ratio(measure, pair, format!("{most} ×"), |ratio| ratio <= most);
    }

    pub fn ratio_at_least(&mut self, measure: &str, pair: Pair<'_>, least: f64) {
        self.push_ratio(measure, pair, format!("at least {least} ×"), |ratio| {
            ratio >= least
        });
    }

    fn push_ratio(
        &mut self,
        measure: &str,
        pair: Pair<'_>,
        target: String,
        meets: impl Fn(f64) -> bool,
    ) {
        let (Pair { unit, ours, .. }, (name, other)) = (&pair, pair.other);
        self.rows.push(Row {
            measure: measure.to_owned(),
            ours: figure(*ours, unit),
            beside: format!("**{:.2}** × {name} ({})", ours / other, figure(other, unit)),
            target,
            is_met: other > 0.0 && meets(ours / other),
        });
    }

    pub fn at_most(&mut self, measure: &str, unit: &str, ours: f64, most: f64) {
        self.rows.push(Row {
            measure: measure.to_owned(),
            ours: format!("**{}**", figure(ours, unit)),
            beside: String::new(),
            target: format!("{most} {unit}").trim_end().to_owned(),
            is_met: ours <= most,
        });
    }

    pub fn misses_a_target(&self) -> bool {
        self.rows.iter().any(|row| !row.is_met)
    }
}

/// Three digits, which is as many as two runs share.
pub fn figure(value: f64, unit: &str) -> String {
    let decimals = match value.abs() {
        _ if value.fract() == 0.0 => 0,
        100.0.. => 0,
        10.0.. => 1,
        _ => 2,
    };
    format!("{value:.decimals$} {unit}").trim_end().to_owned()
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "| Measure | mcpkeep | Ratio | Target (at most) |\n|---|---|---|---|"
        )?;
        for Row {
            measure,
            ours,
            beside,
            target,
            is_met,
        } in &self.rows
        {
            let verdict = if *is_met { "" } else { ", **missed**" };
            writeln!(f, "| {measure} | {ours} | {beside} | {target}{verdict} |")?;
        }
        for Panel { title, unit, bars } in &self.panels {
            let bars: Vec<_> = bars
                .iter()
                .map(|(name, value)| format!("{name} {}", figure(*value, unit)))
                .collect();
            write!(f, "\n- {title}: {}", bars.join(", "))?;
        }
        writeln!(f)
    }
}
