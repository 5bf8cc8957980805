//! Medians and spreads, as Markdown tables and a chart.

use std::{
    fmt::{self, Write},
    fs,
    path::PathBuf,
};

use anyhow::Result;

/// One value for each round.
#[derive(Default)]
pub struct Samples(pub Vec<f64>);

impl Samples {
    pub fn quantile(&self, share: f64) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        let index = (sorted.len().saturating_sub(1) as f64 * share).round() as usize;
        sorted.get(index).copied().unwrap_or(f64::NAN)
    }

    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    pub fn scaled(&self, factor: f64) -> Self {
        Self(self.0.iter().map(|value| value * factor).collect())
    }

    /// Round by round, so that a slow moment of the machine weighs on both.
    pub fn over(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(a, b)| a / b).collect())
    }
}

/// The median, with the lowest and the highest.
impl fmt::Display for Samples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("not measured");
        }
        let [median, low, high] = [0.5, 0.0, 1.0].map(|share| self.quantile(share));
        let places = if median < 10.0 { 2 } else { 1 };
        write!(f, "{median:.places$} ({low:.places$}–{high:.places$})")
    }
}

pub fn thousands(number: usize) -> String {
    match number / 1000 {
        0 => number.to_string(),
        high => format!("{},{:03}", thousands(high), number % 1000),
    }
}

/// Prints as it grows, and is saved at the end.
pub struct Report {
    dir: PathBuf,
    text: String,
    notes: Vec<String>,
}

impl Report {
    pub fn new(dir: PathBuf) -> Result<Self> {
        let mut report = Self {
            dir,
            text: String::new(),
            notes: Vec::new(),
        };
        let processors = fs::read_to_string("/proc/cpuinfo")?;
        let model = processors
            .lines()
            .find_map(|line| line.strip_prefix("model name")?.split_once(": "));
        let kernel = fs::read_to_string("/proc/sys/kernel/osrelease")?;
        report.line(&format!(
            "{}, Linux {}",
            model.map_or("Unknown processor", |m| m.1),
            kernel.trim()
        ));
        Ok(report)
    }

    pub fn table(&mut self, title: &str, columns: &[&str]) {
        self.flush_notes();
        self.line(&format!("\n### {title}\n"));
        self.row(columns);
        self.row(&vec!["---"; columns.len()]);
    }

    pub fn row(&mut self, cells: &[&str]) {
        self.line(&format!("| {} |", cells.join(" | ")));
    }

    /// A sentence to follow the table.
    pub fn note(&mut self, note: String) {
        self.notes.push(note);
    }

    fn flush_notes(&mut self) {
        for note in std::mem::take(&mut self.notes) {
            self.line(&format!("\n{note}"));
        }
    }

    fn line(&mut self, line: &str) {
        println!("{line}");
        self.text += line;
        self.text.push('\n');
    }

    pub fn chart(&self, title: &str, bars: &[(String, f64)]) -> Result<()> {
        let height = 50 + 28 * bars.len();
        let longest = bars.iter().map(|bar| bar.1).fold(0.0, f64::max);
        let mut svg = format!(
            "<svg xmlns='http://www.w3.org/2000/svg' width='720' height='{height}' \
             font-family='sans-serif' font-size='14'>\n\
             <rect width='720' height='{height}' fill='white'/>\n\
             <text x='12' y='24' font-weight='bold'>{title}</text>\n"
        );
        for (index, (label, value)) in bars.iter().enumerate() {
            let (top, width) = (40 + 28 * index, 470.0 * value / longest);
            let (baseline, end) = (top + 15, 186.0 + width);
            let colour = if label.starts_with("fabricdns") {
                "#1f6feb"
            } else {
                "#8c959f"
            };
            writeln!(
                svg,
                "<text x='172' y='{baseline}' text-anchor='end'>{label}</text>\
                 <rect x='180' y='{top}' width='{width:.1}' height='20' fill='{colour}'/>\
                 <text x='{end:.1}' y='{baseline}'>{value:.0}</text>"
            )?;
        }
        Ok(fs::write(
            self.dir.join("performance.svg"),
            svg + "</svg>\n",
        )?)
    }

    pub fn save(mut self) -> Result<()> {
        self.flush_notes();
        fs::write(self.dir.join("report.md"), &self.text)?;
        eprintln!("\nThe tables and the chart are in {}.", self.dir.display());
        Ok(())
    }
}
