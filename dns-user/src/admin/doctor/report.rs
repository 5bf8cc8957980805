//! The findings. This is also the shape of `doctor --json`.

use std::fmt;

use serde::Serialize;

#[derive(Debug, Default, Serialize)]
pub struct Report {
    findings: Vec<Finding>,
}

#[derive(Debug, Serialize)]
struct Finding {
    severity: Severity,
    topic: String,
    message: String,
    fix: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Severity {
    Ok,
    /// Names are served, but less well than they could be, or something could not be checked.
    Warning,
    /// Some queries fail, or `serve` would.
    Problem,
}

impl Report {
    pub fn is_healthy(&self) -> bool {
        (self.findings.iter()).all(|finding| finding.severity != Severity::Problem)
    }

    pub(super) fn ok(&mut self, topic: &str, message: impl Into<String>) {
        self.add(Severity::Ok, topic, message.into(), None);
    }

    pub(super) fn warning(&mut self, topic: &str, message: impl Into<String>, fix: &str) {
        self.add(Severity::Warning, topic, message.into(), Some(fix));
    }

    pub(super) fn problem(&mut self, topic: &str, message: impl Into<String>, fix: &str) {
        self.add(Severity::Problem, topic, message.into(), Some(fix));
    }

    fn add(&mut self, severity: Severity, topic: &str, message: String, fix: Option<&str>) {
        self.findings.push(Finding {
            severity,
            topic: topic.into(),
            message,
            fix: fix.map(Into::into),
        });
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let topics = self.findings.iter().map(|finding| finding.topic.len());
        let width = topics.max().unwrap_or_default();
        for finding in &self.findings {
            let severity = match finding.severity {
                Severity::Ok => "ok",
                Severity::Warning => "warning",
                Severity::Problem => "PROBLEM",
            };
            writeln!(
                f,
                "{severity:7}  {:width$}  {}",
                finding.topic, finding.message
            )?;
            if let Some(fix) = &finding.fix {
                writeln!(f, "{:7}  {:width$}  fix: {fix}", "", "")?;
            }
        }
        Ok(())
    }
}
