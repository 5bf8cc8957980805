//! How a node is named from its NID and its xname.

use std::str::FromStr;

use anyhow::{Context, Error, Result, bail};
use dns_wire::Name;

/// Text with `{id}` for the xname, and `{d}` or `{04d}` for the NID.
#[derive(Debug, Clone)]
pub struct Pattern(Vec<Piece>);

#[derive(Debug, Clone)]
enum Piece {
    Text(String),
    Xname,
    Nid { width: u8 },
}

impl Pattern {
    /// `None` if the pattern needs a NID and the node has none.
    pub fn expand(&self, xname: &str, nid: Option<u64>) -> Option<String> {
        let text = |piece: &Piece| match piece {
            Piece::Text(text) => Some(text.clone()),
            Piece::Xname => Some(xname.to_owned()),
            Piece::Nid { width } => Some(format!("{:01$}", nid?, usize::from(*width))),
        };
        self.0.iter().map(text).collect()
    }
}

impl FromStr for Pattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let advice = || format!("pattern {text:?} must be like \"nid{{04d}}\" or \"{{id}}\"");
        let pattern = Self(pieces(text).with_context(advice)?);
        let example = pattern.expand("x1", Some(1)).unwrap_or_default();
        Name::domain(&example).with_context(advice)?;
        Ok(pattern)
    }
}

fn pieces(mut rest: &str) -> Result<Vec<Piece>> {
    let mut pieces = Vec::new();
    while let Some((text, tail)) = rest.split_once('{') {
        let (field, tail) = tail.split_once('}').context("a brace is not closed")?;
        let width = field.strip_suffix('d').map(|w| format!("0{w}").parse());
        pieces.push(Piece::Text(text.to_owned()));
        pieces.push(match (field, width) {
            ("id", _) => Piece::Xname,
            (_, Some(Ok(width))) => Piece::Nid { width },
            _ => bail!("{{{field}}} is not known"),
        });
        rest = tail;
    }
    if pieces.is_empty() {
        bail!("it gives every node the same name");
    }
    pieces.push(Piece::Text(rest.to_owned()));
    Ok(pieces)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placeholders_take_the_nid_and_the_xname() {
        let expand = |text: &str, nid| text.parse::<Pattern>().unwrap().expand("x1c0", nid);
        assert_eq!(expand("nid{04d}", Some(42)).unwrap(), "nid0042");
        assert_eq!(expand("n{2d}", Some(123)).unwrap(), "n123");
        assert_eq!(expand("{id}-{d}a", Some(7)).unwrap(), "x1c0-7a");
        assert_eq!(expand("{id}", None).unwrap(), "x1c0");
        assert_eq!(expand("nid{04d}", None), None);
    }

    #[test]
    fn a_pattern_that_cannot_name_nodes_is_refused() {
        for text in [
            "", "node", "n{", "n{x}", "n{999d}", "n{99d}", "a b{d}", "{d}}",
        ] {
            assert!(text.parse::<Pattern>().is_err(), "{text}");
        }
    }
}
