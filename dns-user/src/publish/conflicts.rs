//! What `status` says about names that two histories of the shared edits changed differently.

use dns_names::{
    formats::record::{data_text, type_text},
    inventory::{Edit, EditedRecord},
    text::join,
};
use dns_wire::Name;

use crate::storage::etcd::Versions;

const NAMES_SHOWN: usize = 100;
const CHARACTERS_SHOWN: usize = 200;

pub(super) fn warnings<'a>(
    conflicts: impl ExactSizeIterator<Item = (&'a Name, &'a Versions)>,
) -> Vec<String> {
    let more = conflicts.len().saturating_sub(NAMES_SHOWN);
    let mut warnings = Vec::from_iter(conflicts.take(NAMES_SHOWN).map(warning));
    if more > 0 {
        warnings.push(format!("and {more} more conflicts between edits"));
    }
    warnings
}

fn warning((name, versions): (&Name, &Versions)) -> String {
    let mut rivals = Vec::from_iter(versions.rivals().map(describe));
    if rivals.is_empty() {
        rivals.push("its removal or reset".into());
    }
    format!(
        "conflict: {name} was edited in two ways when etcd had lost edits. It has {}, and not {}. \
         Edit it again, even to what it has, to settle that",
        describe(versions.served()),
        join(rivals, " or "),
    )
}

fn describe(edit: &Edit) -> String {
    let record = |EditedRecord { data, .. }: &EditedRecord| {
        format!("{} {}", type_text(data.record_type()), data_text(data))
    };
    let text = join(edit.records().map(record), ", ");
    match text.char_indices().nth(CHARACTERS_SHOWN) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None if text.is_empty() => "a mask".into(),
        None => text,
    }
}
