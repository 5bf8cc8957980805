//! Remarks on an edit: one line for each kind, however many names it concerns.

use std::fmt::Display;

const EXAMPLES: usize = 3;

#[derive(Default)]
pub(super) struct Notes(Vec<Note>);

struct Note {
    remark: &'static str,
    examples: Vec<String>,
    count: usize,
}

impl Notes {
    pub(super) fn add(&mut self, subject: impl Display, remark: &'static str) {
        match self.0.iter_mut().find(|note| note.remark == remark) {
            Some(note) => {
                note.count += 1;
                if note.count <= EXAMPLES {
                    note.examples.push(subject.to_string());
                }
            }
            None => self.0.push(Note {
                remark,
                examples: vec![subject.to_string()],
                count: 1,
            }),
        }
    }

    pub(super) fn lines(&self) -> Vec<String> {
        let line = |note: &Note| {
            let examples = note.examples.join(", ");
            match note.count - note.examples.len() {
                0 => format!("{examples}: {}", note.remark),
                more => format!("{examples} and {more} more: {}", note.remark),
            }
        };
        self.0.iter().map(line).collect()
    }
}
