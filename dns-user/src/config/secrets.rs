//! Keeps a secret that was pasted in the place of a key's name or file out of messages.

/// Longer runs of letters and digits are typical of secrets and rare in names.
const LONGEST_WORD: usize = 16;

/// Stands in for a value that is not shown.
const WITHHELD: &str = "<not shown, since it may be a secret>";

/// The name of a key or an algorithm, if it is plainly one.
pub fn shown(text: &str) -> &str {
    match has_only(text, "-_.") && has_short_words(text) {
        true => text,
        false => WITHHELD,
    }
}

pub(super) fn resembles_path(text: &str) -> bool {
    has_only(text, "-_./~@ ") && (text.starts_with('/') || has_short_words(text))
}

fn has_only(text: &str, marks: &str) -> bool {
    text.chars()
        .all(|c| c.is_alphanumeric() || marks.contains(c))
}

fn has_short_words(text: &str) -> bool {
    let mut words = text.split(|c: char| !c.is_alphanumeric());
    words.all(|word| word.len() <= LONGEST_WORD)
}
