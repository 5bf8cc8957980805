//! Slurm's hostlists, such as `r[1-2]n[01-16],login1`.

use std::fmt::Write;

use dns_wire::MAX_NAME_LEN;

use crate::limits;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum HostlistError {
    #[error("the hostlist is empty")]
    Empty,
    #[error("the hostlist's brackets do not pair up")]
    Brackets,
    #[error("a hostlist's brackets hold only numbers and ranges, as in [1,3-5]")]
    Range,
    #[error("the hostlist's range {0}-{1} descends")]
    Descending(u64, u64),
    #[error("a name in the hostlist is longer than {MAX_NAME_LEN} characters")]
    LongName,
    #[error(
        "the hostlist has more than the limit of {} names",
        limits::HOSTLIST_NAMES
    )]
    TooMany,
}

/// The names of a hostlist, in Slurm's order.
pub fn expand(text: &str) -> Result<Vec<String>, HostlistError> {
    Ok(Hostlist::parse(text)?.names().collect())
}

/// A hostlist that is checked and counted, but not yet expanded.
pub struct Hostlist {
    text: String,
    count: usize,
}

impl Hostlist {
    pub fn parse(text: &str) -> Result<Self, HostlistError> {
        let count = items(text).try_fold(0, |count, item| {
            within_limit(count as u64 + Pattern::parse(item)?.count as u64)
        })?;
        if count == 0 {
            return Err(HostlistError::Empty);
        }
        let text = text.to_owned();
        Ok(Self { text, count })
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn names(&self) -> impl Iterator<Item = String> {
        let patterns = items(&self.text).filter_map(|item| Pattern::parse(item).ok());
        patterns.flat_map(|pattern| (0..pattern.count).map(move |index| pattern.name(index)))
    }
}

/// Splits at commas and blanks outside brackets.
fn items(text: &str) -> impl Iterator<Item = &str> {
    let mut is_inside = false;
    let is_separator = move |c: char| {
        is_inside = c == '[' || (is_inside && c != ']');
        !is_inside && (c == ',' || c.is_whitespace())
    };
    text.split(is_separator).filter(|item| !item.is_empty())
}

fn within_limit(count: u64) -> Result<usize, HostlistError> {
    let count = usize::try_from(count).ok();
    count
        .filter(|&count| count <= limits::HOSTLIST_NAMES)
        .ok_or(HostlistError::TooMany)
}

/// One item of a list.
struct Pattern<'a> {
    brackets: Vec<Bracket<'a>>,
    suffix: &'a str,
    count: usize,
}

struct Bracket<'a> {
    prefix: &'a str,
    ranges: Vec<Range>,
    count: usize,
}

struct Range {
    /// How many numbers come before this range in its bracket.
    offset: usize,
    low: u64,
    width: usize,
}

impl<'a> Pattern<'a> {
    fn parse(mut text: &'a str) -> Result<Self, HostlistError> {
        let (mut brackets, mut count, mut length) = (Vec::new(), 1, 0);
        while let Some((prefix, rest)) = text.split_once('[') {
            let (inside, rest) = rest.split_once(']').ok_or(HostlistError::Brackets)?;
            if prefix.contains(']') || inside.contains('[') {
                return Err(HostlistError::Brackets);
            }
            let bracket = Bracket::parse(prefix, inside)?;
            count = within_limit(count as u64 * bracket.count as u64)?;
            length += prefix.len() + bracket.ranges.iter().map(|r| r.width).max().unwrap_or(0);
            if length > MAX_NAME_LEN {
                return Err(HostlistError::LongName);
            }
            brackets.push(bracket);
            text = rest;
        }
        if text.contains(']') {
            return Err(HostlistError::Brackets);
        }
        if length + text.len() > MAX_NAME_LEN {
            return Err(HostlistError::LongName);
        }
        Ok(Self {
            brackets,
            suffix: text,
            count,
        })
    }

    /// In Slurm the last bracket turns fastest, then the first, the second and so on.
    fn name(&self, index: usize) -> String {
        let mut name = String::new();
        if let Some((last, others)) = self.brackets.split_last() {
            let mut turns = index / last.count;
            for bracket in others {
                bracket.write(turns % bracket.count, &mut name);
                turns /= bracket.count;
            }
            last.write(index % last.count, &mut name);
        }
        name + self.suffix
    }
}

impl<'a> Bracket<'a> {
    fn parse(prefix: &'a str, inside: &str) -> Result<Self, HostlistError> {
        let number = |text: &str| {
            let digits = Some(text).filter(|text| text.bytes().all(|b| b.is_ascii_digit()));
            let number = digits.and_then(|digits| digits.parse::<u64>().ok());
            number.ok_or(HostlistError::Range)
        };
        let (mut ranges, mut count) = (Vec::new(), 0);
        for range in inside.split(',').map(str::trim) {
            let (low, high) = range.split_once('-').unwrap_or((range, range));
            let (width, low, high) = (low.len(), number(low)?, number(high)?);
            let span = high.checked_sub(low);
            let span = span.ok_or(HostlistError::Descending(low, high))?;
            ranges.push(Range {
                offset: count,
                low,
                width,
            });
            count = within_limit(span.saturating_add(count as u64 + 1))?;
        }
        Ok(Self {
            prefix,
            ranges,
            count,
        })
    }

    fn write(&self, index: usize, name: &mut String) {
        // The first range has offset 0, so one always qualifies.
        let range = &self.ranges[self.ranges.partition_point(|r| r.offset <= index) - 1];
        let (number, width) = (range.low + (index - range.offset) as u64, range.width);
        let _infallible = write!(name, "{}{number:0width$}", self.prefix);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expands_in_slurms_order_with_the_low_bounds_width() {
        for (text, names) in [
            ("n[08-11]", "n08 n09 n10 n11"),
            ("n[1-003]", "n1 n2 n3"),
            ("r[1-2]n[1,3],login1", "r1n1 r1n3 r2n1 r2n3 login1"),
            (
                "a[1-2]b[1-2]c[1-2]",
                "a1b1c1 a1b1c2 a2b1c1 a2b1c2 a1b2c1 a1b2c2 a2b2c1 a2b2c2",
            ),
            ("n[1-2]-ib", "n1-ib n2-ib"),
            ("a b,,10.0.0.[9-10]", "a b 10.0.0.9 10.0.0.10"),
        ] {
            assert_eq!(expand(text).unwrap().join(" "), names);
        }
    }

    #[test]
    fn a_faulty_list_says_why() {
        for (text, error) in [
            (" ,", HostlistError::Empty),
            ("n[1-2", HostlistError::Brackets),
            ("n1]", HostlistError::Brackets),
            ("n[[1]]", HostlistError::Brackets),
            ("n[]", HostlistError::Range),
            ("n[1-9:2]", HostlistError::Range),
            ("n[+1]", HostlistError::Range),
            ("n[3-1]", HostlistError::Descending(3, 1)),
            (
                &format!("n[{}1]", "0".repeat(70_000)),
                HostlistError::LongName,
            ),
        ] {
            assert_eq!(expand(text), Err(error), "{text}");
        }
    }

    #[test]
    fn names_are_counted_before_they_are_made() {
        assert_eq!(Hostlist::parse("n[1-1048576]").unwrap().count(), 1 << 20);
        for text in [
            "n[0-1048576]",
            "n[1-1048576],one-more",
            "n[0-18446744073709551615]",
            "a[1-99999]b[1-99999]c[1-99999]d[1-99999]e[1-99999]",
        ] {
            assert_eq!(expand(text), Err(HostlistError::TooMany), "{text}");
        }
    }
}
