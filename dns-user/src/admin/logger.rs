//! Writes the log to standard error.

use std::{
    env,
    io::{self, Write},
    os::fd::AsFd,
    time::SystemTime,
};

use dns_names::text::printable;
use log::{Level, LevelFilter, Log, Metadata, Record};

#[derive(Clone, Copy)]
pub enum Style {
    /// For a command that soon ends.
    Plain,
    Timed,
    /// With the priority prefixes of sd-daemon(3). The journal adds the time.
    Journal,
}

impl Style {
    pub fn for_daemon() -> Self {
        // The variable is inherited by processes whose standard error goes elsewhere.
        let stream = nix::sys::stat::fstat(io::stderr().as_fd());
        let stream = stream.map(|file| format!("{}:{}", file.st_dev, file.st_ino));
        match (stream, env::var("JOURNAL_STREAM")) {
            (Ok(ours), Ok(journal)) if ours == journal => Self::Journal,
            _ => Self::Timed,
        }
    }
}

/// `FABRICDNS_LOG` sets the level.
pub fn install(style: Style) {
    let level = env::var("FABRICDNS_LOG").ok().map(|level| level.parse());
    if log::set_boxed_logger(Box::new(Logger(style))).is_ok() {
        log::set_max_level(match level {
            Some(Ok(level)) => level,
            _ => LevelFilter::Info,
        });
    }
    if let Some(Err(_)) = level {
        log::warn!("FABRICDNS_LOG is not one of error, warn, info and debug; using info");
    }
}

struct Logger(Style);

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        // At their lower levels libraries print what they send, tokens included. kube's errors
        // can quote a credential plugin's output, and the source reports them without it.
        let target = metadata.target();
        let is_safe_error = metadata.level() == Level::Error && !target.starts_with("kube");
        is_safe_error || target.starts_with(env!("CARGO_CRATE_NAME"))
    }

    fn log(&self, record: &Record<'_>) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let (label, priority) = match record.level() {
            Level::Error => ("error: ", 3),
            Level::Warn => ("warning: ", 4),
            Level::Info => ("", 6),
            Level::Debug | Level::Trace => ("debug: ", 7),
        };
        let prefix = match self.0 {
            Style::Plain => String::new(),
            Style::Timed => format!("{} ", humantime::format_rfc3339_millis(SystemTime::now())),
            Style::Journal => format!("<{priority}>"),
        };
        let text: String = (record.args().to_string().lines())
            .map(|line| format!("{prefix}{label}{}\n", printable(line)))
            .collect();
        // There is nowhere to report that standard error is closed.
        let _ = io::stderr().write_all(text.as_bytes());
    }

    fn flush(&self) {}
}
