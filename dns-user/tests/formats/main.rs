//! Each inventory format, from bytes to a reading.

mod ansible;
mod cases;
mod dnsmasq;
mod faults;
mod hosts;
mod interfaces;
mod json;
mod limits;
mod named;
mod reservations;
mod saved;
mod slurm;
mod table;
mod warewulf;
mod xcat;
mod zone;

use std::{fs, path::Path};

use anyhow::Result;
use dns_names::{
    formats,
    formats::record,
    inventory::{Reading, Role},
};
use dns_wire::Name;
use fabricdns::testing::{Disk, read_file};

/// A reading as short lines, with the domain left out.
#[derive(Debug, PartialEq)]
struct Read {
    /// `host 10.1.0.1`, `alias ~10.1.0.1`, `plain TYPE DATA`, and last `reference -> target`.
    entries: Vec<String>,
    warnings: Vec<String>,
}

impl Read {
    fn new(reading: &Reading) -> Self {
        let statements = reading.statements.iter().map(|statement| {
            let mark = match statement.role {
                Role::Host => String::new(),
                Role::Alias => "~".to_owned(),
                Role::Plain => record::type_text(statement.data.record_type()) + " ",
            };
            format!(
                "{} {mark}{}",
                statement.name,
                record::data_text(&statement.data)
            )
        });
        let references = (reading.references.iter()).map(|r| format!("{} -> {}", r.name, r.target));
        let short = |entry: String| entry.replace(".hpc.cluster", "");
        Self {
            entries: statements.chain(references).map(short).collect(),
            warnings: reading.warnings.to_vec(),
        }
    }

    #[track_caller]
    fn has(&self, entries: &[&str]) -> &Self {
        assert_eq!(self.entries, entries, "{:#?}", self.warnings);
        self
    }

    /// There are exactly these warnings, each given as its line and a part of its text.
    #[track_caller]
    fn warns(&self, expected: &[(usize, &str)]) {
        assert_eq!(self.warnings.len(), expected.len(), "{:#?}", self.warnings);
        for (line, cause) in expected {
            let place = format!("inventory:{line}: ");
            let is_it = |warning: &String| warning.contains(&place) && warning.contains(cause);
            assert!(
                self.warnings.iter().any(is_it),
                "{place}{cause} in {:#?}",
                self.warnings
            );
        }
    }
}

fn domain() -> Name {
    "hpc.cluster".parse().unwrap()
}

fn parse(bytes: impl AsRef<[u8]>, format: Option<&str>) -> Result<Reading> {
    formats::parse_with(
        &Disk::default(),
        bytes.as_ref(),
        Path::new("inventory"),
        format,
        &domain(),
    )
}

#[track_caller]
fn read(bytes: impl AsRef<[u8]>) -> Read {
    Read::new(&parse(bytes, None).unwrap())
}

#[track_caller]
fn error(bytes: impl AsRef<[u8]>) -> String {
    format!("{:#}", parse(bytes, None).unwrap_err())
}

/// Writes the files into a fresh directory, and reads `source` within it.
fn read_among(source: &Path, files: &[(impl AsRef<Path>, impl AsRef<[u8]>)]) -> Result<Reading> {
    let directory = tempfile::tempdir()?;
    for (name, content) in files {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap())?;
        fs::write(path, content)?;
    }
    read_file(&directory.path().join(source), None, &domain())
}

/// Reads the first of the files.
fn read_files(files: &[(impl AsRef<Path>, impl AsRef<[u8]>)]) -> Result<Reading> {
    read_among(files[0].0.as_ref(), files)
}

/// An empty `source` is the directory of the files.
fn read_tree(source: &str, files: &[(&str, &str)]) -> Result<Read> {
    Ok(Read::new(&read_among(source.as_ref(), files)?))
}

fn sample(name: &str) -> String {
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/inventories");
    fs::read_to_string(examples.join(name)).unwrap()
}
