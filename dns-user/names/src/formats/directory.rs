//! An inventory that is a directory.

use std::path::Path;

use anyhow::{Context, Result};
use dns_wire::Name;

use super::{Collector, FORMATS, Files, ansible, by_name, dnsmasq, hosts, includes::Entry};
use crate::{inventory::Reading, text::join};

/// The formats that can be a directory, in the order of detection.
const DIRECTORY_FORMATS: &[DirectoryFormat] = &[ANSIBLE, DNSMASQ, HOSTS];

struct DirectoryFormat {
    name: &'static str,
    /// `found` is the [`deciding_format`].
    detect: fn(found: Option<&str>, entries: &[Entry]) -> bool,
    /// Starts at `out.include_directory("", ..)`.
    parse: fn(out: &mut Collector<'_>) -> Result<()>,
}

const HOSTS: DirectoryFormat = DirectoryFormat {
    name: hosts::FORMAT.name,
    detect: |found, _| found == Some(hosts::FORMAT.name),
    parse: hosts::parse_directory,
};

const DNSMASQ: DirectoryFormat = DirectoryFormat {
    name: dnsmasq::FORMAT.name,
    detect: |found, _| found == Some(dnsmasq::FORMAT.name),
    parse: dnsmasq::parse_directory,
};

const ANSIBLE: DirectoryFormat = DirectoryFormat {
    name: ansible::FORMAT.name,
    detect: ansible::is_directory,
    parse: ansible::parse_directory,
};

/// Parses the files in `path`. Without a `format`, their content decides.
pub fn parse_directory(
    files: &dyn Files,
    path: &Path,
    format: Option<&str>,
    domain: &Name,
) -> Result<Reading> {
    let start = || Collector::of_directory(files, path, domain);
    let found = match format.map(by_name).transpose()? {
        Some(forced) => DIRECTORY_FORMATS.iter().find(|f| f.name == forced.name),
        None => detect(&mut start())?,
    };
    let format = found.with_context(|| {
        format!(
            "{}: it is a directory, and not one of files in a format that can have several ({}); \
             name a file in it",
            path.display(),
            join(DIRECTORY_FORMATS.iter().map(|format| format.name), ", ")
        )
    })?;
    let mut out = start();
    (format.parse)(&mut out)?;
    Ok(out.reading)
}

fn detect(out: &mut Collector<'_>) -> Result<Option<&'static DirectoryFormat>> {
    let mut found = None;
    out.include_directory("", |entries, out| {
        let deciding = deciding_format(entries, out);
        found = (DIRECTORY_FORMATS.iter()).find(|format| (format.detect)(deciding, entries));
        if deciding.is_none() && found.is_none() && holds_ansible_below(entries, out) {
            found = Some(&ANSIBLE);
        }
        Ok(())
    })?;
    Ok(found)
}

/// That of the first file that has one. But hosts files and notes often lie beside the files of
/// Ansible and dnsmasq, so any of those decides.
fn deciding_format(entries: &[Entry], out: &mut Collector<'_>) -> Option<&'static str> {
    let mut first = None;
    for file in entries.iter().filter(|entry| entry.is_ordinary_file()) {
        let mut found = None;
        // A file that cannot be read may be one that the format passes over.
        let _ = out.include(&file.path, |text, _| {
            found = FORMATS.iter().find(|format| (format.detect)(text));
            Ok(())
        });
        let found = found.map(|format| format.name);
        let found = found.filter(|&name| name != DNSMASQ.name || !dnsmasq::is_leftover(&file.name));
        if found == Some(DNSMASQ.name)
            || (found == Some(ANSIBLE.name) && !ansible::is_ignored(file))
        {
            return found;
        }
        first = first.or(found);
    }
    first
}

/// Only Ansible reads subdirectories, and all of an inventory's files may lie in them.
fn holds_ansible_below(entries: &[Entry], out: &mut Collector<'_>) -> bool {
    let mut directories = entries
        .iter()
        .filter(|e| e.is_directory && !e.name.starts_with('.'));
    directories.any(|directory| {
        let mut is_found = false;
        let _ = out.include_directory(&directory.path, |entries, out| {
            is_found = match deciding_format(entries, out) {
                Some(format) => format == ANSIBLE.name,
                None => holds_ansible_below(entries, out),
            };
            Ok(())
        });
        is_found
    })
}
