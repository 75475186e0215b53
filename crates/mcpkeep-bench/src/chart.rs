//! The chart: a small panel of bars for each comparison.

use crate::report::figure;

const COLUMN: usize = 410;
const ROW: usize = 132;
const LABEL: usize = 96;
const MAX_BAR: f64 = 220.0;

pub struct Panel {
    pub title: &'static str,
    pub unit: &'static str,
    pub bars: Vec<(&'static str, f64)>,
}

pub fn draw(panels: &[Panel]) -> String {
    let (width, height) = (2 * COLUMN + 20, panels.len().div_ceil(2) * ROW + 10);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {height}' width='{width}' \
         font-family='system-ui, sans-serif' font-size='13' fill='#1f2328'>\n\
         <rect width='100%' height='100%' rx='8' fill='#fff'/>\n"
    );
    for (place, Panel { title, unit, bars }) in panels.iter().enumerate() {
        let (left, top) = (20 + place % 2 * COLUMN, 28 + place / 2 * ROW);
        svg += &format!("<text x='{left}' y='{top}' font-weight='600'>{title}</text>\n");
        let largest = bars
            .iter()
            .map(|(_, value)| *value)
            .fold(f64::MIN_POSITIVE, f64::max);
        for (line, (name, value)) in bars.iter().enumerate() {
            let (x, y) = (left + LABEL, top + 12 + line * 23);
            let length = (value / largest * MAX_BAR).max(1.0) as usize;
            let colour = if *name == "mcpkeep" {
                "#2563eb"
            } else {
                "#aeb6c0"
            };
            let (baseline, after, value) = (y + 13, x + length + 6, figure(*value, unit));
            svg += &format!(
                "<text x='{left}' y='{baseline}'>{name}</text>\
                 <rect x='{x}' y='{y}' width='{length}' height='17' rx='2' fill='{colour}'/>\
                 <text x='{after}' y='{baseline}'>{value}</text>\n"
            );
        }
    }
    svg + "</svg>\n"
}
