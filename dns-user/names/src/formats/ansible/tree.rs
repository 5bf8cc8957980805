//! Ansible's YAML inventories: a tree of groups, which may be written as JSON too.

use anyhow::Result;

use super::{
    groups::{GroupId, Groups, Variables},
    value::{Entry, Map, Value},
};
use crate::formats::{Collector, json, text::opening_lines, yaml};

/// Whether a top-level key holds `hosts` or `children`, as no Warewulf section does.
pub fn detect(text: &str) -> bool {
    const KEYS: [&str; 2] = ["hosts", "children"];
    if opening_lines(text)
        .next()
        .is_some_and(|l| l.starts_with('{'))
    {
        return KEYS.iter().any(|key| json::has_key(text, key)) && !json::has_key(text, "meta");
    }
    let (mut top, mut second) = (None, None);
    let is_group = yaml::keyed_lines(text).any(|(key, rest)| {
        let is_known = |key: &str| KEYS.contains(&key.trim().trim_matches(['"', '\'']));
        let indent = key.len() - key.trim_start().len();
        if indent > *top.get_or_insert(indent) {
            return indent == *second.get_or_insert(indent) && is_known(key);
        }
        // An item of a playbook is no group.
        second = key.trim_start().starts_with('-').then_some(0);
        let flow = rest.trim_start().strip_prefix('{');
        flow.and_then(|rest| rest.split_once(':'))
            .is_some_and(|(key, _)| is_known(key))
    });
    is_group && !yaml::has_key(text, &["nodeprofiles", "WW_INTERNAL"])
}

pub fn read(text: &str, groups: &mut Groups, out: &mut Collector<'_>) -> Result<()> {
    let document = Value::from_yaml(text, out)?;
    for entry in entries(document, "an inventory", out)? {
        let group = groups.group(&entry.key);
        read_group(group, entry, groups, out)?;
    }
    Ok(())
}

fn read_group(
    group: GroupId,
    entry: Entry,
    groups: &mut Groups,
    out: &mut Collector<'_>,
) -> Result<()> {
    visit(&entry, out);
    let Value::Map(sections) = entry.value else {
        if !matches!(entry.value, Value::Null) {
            out.warn("a group must hold hosts, vars or children; skipped");
        }
        return Ok(());
    };
    for section in sections.into_entries() {
        visit(&section, out);
        match (&*section.key, section.value) {
            ("hosts", Value::Text(host)) => groups.add_hosts(&host, group, Map::default(), out)?,
            ("hosts", hosts) => {
                for host in entries(hosts, "hosts", out)? {
                    read_host(group, host, groups, out)?;
                }
            }
            ("children", Value::Text(child)) => _ = groups.add_child(group, &child),
            ("children", children) => {
                for child in entries(children, "children", out)? {
                    read_group(groups.add_child(group, &child.key), child, groups, out)?;
                }
            }
            ("vars", variables) => {
                let variables = mapping(variables, "vars", out)?;
                Variables::add(&mut groups.groups[group].variables, variables, out.place);
            }
            _ => out.warn("a group's key is not hosts, vars or children; skipped"),
        }
    }
    Ok(())
}

fn read_host(
    group: GroupId,
    host: Entry,
    groups: &mut Groups,
    out: &mut Collector<'_>,
) -> Result<()> {
    visit(&host, out);
    match host.value {
        Value::Map(variables) => groups.add_hosts(&host.key, group, variables, out),
        other if other.items().is_empty() || other.text() == Some("") => {
            groups.add_hosts(&host.key, group, Map::default(), out)
        }
        _ => {
            out.faulty_row(&host.key, "");
            out.skip("a host's variables are not a mapping; host skipped")
        }
    }
}

fn visit(entry: &Entry, out: &mut Collector<'_>) {
    out.move_to(entry.line as usize);
    if entry.is_repeated {
        out.warn("the key is given twice, and as in Ansible only this one counts");
    }
}

fn entries(value: Value, what: &str, out: &Collector<'_>) -> Result<Vec<Entry>> {
    mapping(value, what, out).map(Map::into_entries)
}

/// A null is an empty one.
pub fn mapping(value: Value, what: &str, out: &Collector<'_>) -> Result<Map> {
    match value {
        Value::Map(map) => Ok(map),
        Value::Null => Ok(Map::default()),
        _ => Err(out.error(format_args!(
            "{what} must be a mapping, with a colon after each name"
        ))),
    }
}
