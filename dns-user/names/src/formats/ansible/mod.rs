//! Ansible's inventories. They may hold passwords, so none of their text is ever quoted, and
//! nothing in them is run.

mod files;
mod groups;
mod ini;
mod listing;
mod names;
mod ranges;
mod scope;
mod tree;
mod value;

use std::path::Path;

use anyhow::Result;

pub(super) use self::files::is_ignored;
use self::groups::Groups;
use super::{Collector, Format, includes::Entry, yaml};

pub(super) const FORMAT: Format = Format {
    name: "ansible",
    detect: |text| {
        let is_unread = is_vault(text) || is_plugin(text);
        listing::detect(text) || ini::detect(text) || tree::detect(text) || is_unread
    },
    parse,
};

const ADVICE: &str = "give the output of `ansible-inventory --list`";

fn parse(text: &str, out: &mut Collector<'_>) -> Result<()> {
    if let Some(refusal) = refusal(text) {
        return Err(out.error(format_args!("{refusal}; {ADVICE}")));
    }
    let (mut groups, start) = (Groups::new(), out.place);
    if listing::detect(text) {
        listing::read(text, &mut groups, out)?;
        return finish(groups, out);
    } else if !tree::detect(text) && (ini::detect(text) || ini::is_list(text)) {
        ini::read(text, &mut groups, out)?;
    } else {
        tree::read(text, &mut groups, out)?;
    }
    out.place = start;
    files::read_variables(&mut groups, out)?;
    finish(groups, out)
}

pub(super) fn is_directory(found: Option<&str>, entries: &[Entry]) -> bool {
    found == Some(FORMAT.name) || entries.iter().any(files::holds_variables)
}

pub(super) fn parse_directory(out: &mut Collector<'_>) -> Result<()> {
    let mut groups = Groups::new();
    if !files::read_directory(Path::new(""), &mut groups, out)? {
        return Err(out.error(format_args!(
            "no file in it is an INI or YAML inventory; {ADVICE}"
        )));
    }
    files::read_variables(&mut groups, out)?;
    finish(groups, out)
}

fn finish(mut groups: Groups, out: &mut Collector<'_>) -> Result<()> {
    if !groups.rank() {
        return Err(out.error("a group is among its own children; break the cycle"));
    }
    names::add_all(&groups, out)
}

/// Why Ansible can read this file and we do not.
fn refusal(text: &str) -> Option<&'static str> {
    if text.starts_with("#!") && !ini::detect(text) && !tree::detect(text) {
        Some("this is a script, which is not run")
    } else if is_vault(text) {
        Some("this is a vault, which is not opened")
    } else {
        is_plugin(text).then_some("this sets up an inventory plugin, which is not run")
    }
}

fn is_vault(text: &str) -> bool {
    text.starts_with("$ANSIBLE_VAULT")
}

fn is_plugin(text: &str) -> bool {
    text.contains("plugin:") && yaml::has_key(text, &["plugin"]) && !tree::detect(text)
}
