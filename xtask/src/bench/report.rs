//! Medians and spreads, as Markdown tables and a chart.

use std::{
    fmt::{self, Write},
    fs,
    path::PathBuf,
};

use anyhow::Result;

use super::{
    Bench,
    targets::{TARGETS, Target},
};

const CHART: &str = "performance.svg";

/// One value for each round.
#[derive(Clone, Default)]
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
        if self.0.len() == 1 {
            return write!(f, "{median:.places$}");
        }
        write!(f, "{median:.places$} ({low:.places$}–{high:.places$})")
    }
}

pub fn thousands(number: usize) -> String {
    match number / 1000 {
        0 => number.to_string(),
        high => format!("{},{:03}", thousands(high), number % 1000),
    }
}

pub fn mebibytes(bytes: u64) -> String {
    format!("{:.1}", bytes as f64 / f64::from(1 << 20))
}

/// Prints as it grows, and ends with the table of targets.
pub struct Report {
    path: PathBuf,
    text: String,
    notes: Vec<String>,
    ratios: Vec<(Target, Samples)>,
}

impl Report {
    pub fn new(bench: &Bench, path: PathBuf) -> Result<Self> {
        let mut report = Self {
            path,
            text: String::new(),
            notes: Vec::new(),
            ratios: Vec::new(),
        };
        let processors = fs::read_to_string("/proc/cpuinfo")?;
        let model = processors
            .lines()
            .find_map(|line| line.strip_prefix("model name")?.split_once(": "));
        let kernel = fs::read_to_string("/proc/sys/kernel/osrelease")?;
        report.line(&format!(
            "{}, Linux {}. Rounds: {}.",
            model.map_or("Unknown processor", |m| m.1),
            kernel.trim(),
            bench.rounds
        ));
        if bench.is_quick {
            report.line("\nA quick run, with a twentieth of the hosts: its figures mean nothing.");
        }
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

    pub fn target(&mut self, target: Target, ratio: Samples) {
        self.ratios.push((target, ratio));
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

    pub fn chart(&mut self, title: &str, bars: &[(String, f64)]) -> Result<()> {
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
        fs::write(self.path.with_file_name(CHART), svg + "</svg>\n")?;
        self.note(format!("![{title}]({CHART})"));
        Ok(())
    }

    pub fn save(&mut self) -> Result<()> {
        self.flush_notes();
        Ok(fs::write(&self.path, &self.text)?)
    }

    pub fn finish(mut self) -> Result<()> {
        eprintln!("\nThe tables are in {}.", self.path.display());
        self.table(
            "Targets",
            &[
                "At 100,000 hosts, unless stated",
                "Target",
                "Measured",
                "Met",
            ],
        );
        for (target, label, bound) in TARGETS {
            let found = self.ratios.iter().find(|ratio| ratio.0 == target);
            let ratio = found.map(|ratio| ratio.1.clone()).unwrap_or_default();
            let verdict = match bound.is_met_by(ratio.median()) {
                _ if ratio.0.is_empty() => "",
                true => "yes",
                false => "no",
            };
            self.row(&[label, &bound.to_string(), &ratio.to_string(), verdict]);
        }
        self.save()
    }
}
