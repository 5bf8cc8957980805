use std::{fs, sync::Arc};

use super::*;
use crate::storage::Directory;

fn mask(name: &str) -> (Name, Option<Edit>) {
    let sets = [(1, Vec::new())].into();
    (name.parse().unwrap(), Some(Edit { sets, sequence: 0 }))
}

fn open(path: &std::path::Path) -> (Journal, Contents) {
    let directory = Arc::new(Directory::open(path).unwrap());
    Journal::open(directory, Journal::LOCAL, &Edits::new(), 1).unwrap()
}

/// The file before and after its second step.
fn two_steps() -> (Vec<u8>, Vec<u8>) {
    let directory = tempfile::tempdir().unwrap();
    let (mut journal, _) = open(directory.path());
    let mut append = |changes, serial| {
        journal.append(&changes, serial).unwrap();
        fs::read(directory.path().join(Journal::LOCAL)).unwrap()
    };
    let before = append(vec![mask("a")], 2);
    (before, append(vec![mask("b"), mask("c")], 3))
}

#[test]
fn an_append_torn_at_any_byte_counts_whole_or_not_at_all() {
    let (before, after) = two_steps();
    for end in before.len()..=after.len() {
        let torn = [&before, &after[before.len()..end]].concat();
        let contents = decode(&torn).unwrap();
        let expected = if end == after.len() { (3, 3) } else { (1, 2) };
        assert_eq!((contents.edits.len(), contents.serial), expected);
    }
}

#[test]
fn any_cut_or_changed_byte_of_an_acknowledged_step_is_damage() {
    let (_, bytes) = two_steps();
    for at in 0..bytes.len() {
        assert!(decode(&bytes[..at]).is_err(), "cut at {at}");
        let mut changed = bytes.clone();
        changed[at] ^= 0x10;
        assert!(decode(&changed).is_err(), "changed at {at}");
    }
}

#[test]
fn steps_after_a_torn_append_and_after_a_rewrite_are_kept() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join(Journal::LOCAL);
    fs::write(&path, [two_steps().0, vec![7; 500]].concat()).unwrap();
    let (mut journal, _) = open(directory.path());
    journal.append(&vec![mask("d")], 4).unwrap();
    let contents = decode(&fs::read(&path).unwrap()).unwrap();
    assert_eq!(contents.edits.len(), 2);

    journal.rewrite(&contents.edits, 4).unwrap();
    journal.append(&vec![(mask("a").0, None)], 5).unwrap();
    journal.store_serial(9).unwrap();
    let contents = decode(&fs::read(&path).unwrap()).unwrap();
    let names: Vec<_> = contents.edits.into_keys().collect();
    assert_eq!((names, contents.serial), (vec![mask("d").0], 9));
}
