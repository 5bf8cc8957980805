//! An inventory's directory, and the host_vars and group_vars in it or beside its file.

use std::{collections::HashMap, path::Path};

use anyhow::Result;

use super::{
    groups::{Groups, Variables},
    ini, listing, refusal, tree,
    value::Value,
};
use crate::formats::{
    Collector, PathKind,
    includes::Entry,
    text::{is_only_comments, opening_lines},
};

const GROUP_VARS: &str = "group_vars";
const HOST_VARS: &str = "host_vars";
const IGNORED_ENDINGS: [&str; 12] = [
    "~", ".bak", ".orig", ".cfg", ".retry", ".md", ".txt", ".rst", ".swp", ".rpm", ".pyc", ".pyo",
];
/// Of a name's files with these endings only the first counts.
const YAML_ENDINGS: [&str; 4] = ["", ".yml", ".yaml", ".json"];

pub fn holds_variables(entry: &Entry) -> bool {
    entry.is_directory && [GROUP_VARS, HOST_VARS].contains(&&*entry.name)
}

pub fn is_ignored(entry: &Entry) -> bool {
    let name = &entry.name;
    name.starts_with('.')
        || [GROUP_VARS, HOST_VARS, "vars_plugins"].contains(&&**name)
        || IGNORED_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// As a playbook is.
fn is_yaml_list(text: &str) -> bool {
    let mut lines = opening_lines(text).filter(|line| !line.starts_with("---"));
    lines.next().is_some_and(|line| line.starts_with("- "))
}

fn ending(name: &str) -> &str {
    name.rfind('.').map_or("", |dot| &name[dot..])
}

/// Returns whether there was an inventory in it.
pub fn read_directory(path: &Path, groups: &mut Groups, out: &mut Collector<'_>) -> Result<bool> {
    let mut has_inventory = false;
    out.include_directory(path, |entries, out| {
        for entry in entries.iter().filter(|entry| !is_ignored(entry)) {
            match entry.is_directory {
                true => has_inventory |= read_directory(&entry.path, groups, out)?,
                false => out.include(&entry.path, |text, out| {
                    has_inventory |= read_file(ending(&entry.name), text, groups, out)?;
                    Ok(())
                })?,
            }
        }
        Ok(())
    })?;
    Ok(has_inventory)
}

/// As in Ansible, a file that is no inventory is passed over. A damaged one fails the whole.
fn read_file(
    ending: &str,
    text: &str,
    groups: &mut Groups,
    out: &mut Collector<'_>,
) -> Result<bool> {
    if let Some(refusal) = refusal(text) {
        out.warn(format_args!("{refusal}; file skipped"));
        return Ok(false);
    }
    if is_only_comments(text) {
        return Ok(true);
    } else if listing::detect(text) {
        listing::read(text, groups, out)?;
    } else if tree::detect(text) {
        tree::read(text, groups, out)?;
    } else if ini::detect(text) || ini::is_list(text) || ending == ".ini" {
        ini::read(text, groups, out)?;
    } else if YAML_ENDINGS[1..].contains(&ending) && !is_yaml_list(text) {
        tree::read(text, groups, out)?;
    } else {
        out.warn("this is not an Ansible inventory; file skipped");
        return Ok(false);
    }
    Ok(true)
}

/// Reads the files of the groups and hosts that the inventory has, and no others.
pub fn read_variables(groups: &mut Groups, out: &mut Collector<'_>) -> Result<()> {
    let of_groups = groups.groups.iter_mut();
    let of_groups = of_groups.map(|group| (&*group.name, &mut group.file_variables));
    read_for_each(GROUP_VARS, of_groups, out)?;
    let of_hosts = groups.hosts.iter_mut();
    read_for_each(
        HOST_VARS,
        of_hosts.map(|h| (&*h.name, &mut h.variables)),
        out,
    )
}

fn read_for_each<'a>(
    directory: &str,
    owners: impl Iterator<Item = (&'a str, &'a mut Vec<Variables>)>,
    out: &mut Collector<'_>,
) -> Result<()> {
    if out.path_kind(directory) != PathKind::Directory {
        return Ok(());
    }
    out.include_directory(directory, |entries, out| {
        let by_name: HashMap<_, _> = entries.iter().map(|e| (&*e.name, e)).collect();
        for (name, variables) in owners {
            let find = |ending: &&str| by_name.get(&*format!("{name}{ending}"));
            if let Some(entry) = YAML_ENDINGS.iter().find_map(find) {
                read_entry(entry, variables, out)?;
            }
        }
        Ok(())
    })
}

fn read_entry(
    entry: &Entry,
    variables: &mut Vec<Variables>,
    out: &mut Collector<'_>,
) -> Result<()> {
    let is_read = |entry: &&Entry| match entry.is_directory {
        true => !entry.name.contains('.') && !entry.name.ends_with('~'),
        false => entry.is_ordinary_file() && YAML_ENDINGS.contains(&ending(&entry.name)),
    };
    if entry.is_directory {
        return out.include_directory(&entry.path, |entries, out| {
            let mut read = entries.iter().filter(is_read);
            read.try_for_each(|entry| read_entry(entry, variables, out))
        });
    }
    out.include(&entry.path, |text, out| {
        // A vault of passwords is usual here. A template that needs it says so.
        if !super::is_vault(text) {
            let value = Value::from_yaml(text, out)?;
            let map = tree::mapping(value, "a file of variables", out)?;
            Variables::add(variables, map, out.place);
        }
        Ok(())
    })
}
