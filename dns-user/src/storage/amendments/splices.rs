//! The frames of a file of amendments. No I/O.

use anyhow::Result;
use dns_names::inventory::{Reading, Statement};
use serde::{Deserialize, Serialize};

use crate::storage::{
    format::{self, FormatError},
    stored,
};

/// How many statements one splice may take out and put in, and how many one change may.
const SPLICE_STATEMENTS: usize = 512;
const CHANGE_STATEMENTS: usize = 4096;
/// While loading, a splice moves no more than about this many statements.
const PIECE: usize = 4096;

/// The length and the CRC-32 of the copy's file. Stored, so any change needs a new version.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Base(u64, u32);

/// Stored likewise. `at` counts in the reading as the splices before have left it.
#[derive(Serialize, Deserialize)]
struct Splice<'a> {
    at: usize,
    removed: usize,
    #[serde(borrow)]
    added: Vec<stored::Statement<'a>>,
}

impl Base {
    pub fn of(copy: &[u8]) -> Self {
        Self(copy.len() as u64, crc32fast::hash(copy))
    }

    /// Past this length of the amendments, the copy is written anew.
    pub(super) fn room(self) -> u64 {
        self.0 / 4
    }

    pub(super) fn header(self) -> Result<Vec<u8>> {
        let mut bytes = format::preamble();
        format::push_frame(&mut bytes, &self)?;
        Ok(bytes)
    }
}

/// The frame that turns `old` into `new`. `None` unless they differ in a few statements alone.
pub(super) fn encode(old: &Reading, new: &Reading) -> Option<Vec<u8>> {
    let [before, after] = [old, new].map(|r| (&r.files, &r.references, &r.warnings));
    if before != after {
        return None;
    }
    let (total, mut budget) = (new.statements.len(), CHANGE_STATEMENTS);
    let (mut old, mut new, mut splices) = (&old.statements[..], &new.statements[..], Vec::new());
    loop {
        let same = old.iter().zip(new).take_while(|(a, b)| a == b).count();
        (old, new) = (&old[same..], &new[same..]);
        if old.is_empty() && new.is_empty() {
            let mut frame = Vec::new();
            return format::push_frame(&mut frame, &splices)
                .ok()
                .map(|()| frame);
        }
        // The nearest place at which they agree again, or both end.
        let mut skips =
            (1..=SPLICE_STATEMENTS).flat_map(|sum| (0..=sum).map(move |a| (a, sum - a)));
        let (removed, added) =
            skips.find(|&(a, b)| a <= old.len() && b <= new.len() && old.get(a) == new.get(b))?;
        budget = budget.checked_sub(removed + added)?;
        splices.push(Splice {
            at: total - new.len(),
            removed,
            added: new[..added].iter().map(stored::Statement::store).collect(),
        });
        (old, new) = (&old[removed..], &new[added..]);
    }
}

/// Amends `statements`, unless the file belongs to another copy. After an error they are lost.
pub(super) fn apply(
    bytes: &[u8],
    base: Base,
    statements: &mut Vec<Statement>,
) -> Result<(), FormatError> {
    let mut rest = match format::skip_preamble(bytes) {
        Err(FormatError::Damaged(_)) => return Ok(()),
        rest => rest?,
    };
    if format::take_frame(&mut rest) != Ok(base) {
        return Ok(());
    }
    let mut all = std::mem::take(statements).into_iter().peekable();
    let mut pieces = vec![Vec::new()];
    while all.peek().is_some() {
        pieces.push(all.by_ref().take(PIECE).collect());
    }
    drop(all);
    while let Ok(splices) = format::take_frame::<Vec<Splice<'_>>>(&mut rest) {
        splices
            .iter()
            .try_for_each(|splice| splice.apply(&mut pieces))?;
    }
    statements.reserve_exact(pieces.iter().map(Vec::len).sum());
    statements.extend(pieces.into_iter().flatten());
    Ok(())
}

impl Splice<'_> {
    fn apply(&self, pieces: &mut [Vec<Statement>]) -> Result<(), FormatError> {
        let added = self.added.iter().map(stored::Statement::load);
        let mut added = added.collect::<Result<Vec<_>, _>>()?;
        let (mut at, mut removed) = (self.at, self.removed);
        for piece in pieces {
            let Some(following) = piece.len().checked_sub(at) else {
                at -= piece.len();
                continue;
            };
            let here = removed.min(following);
            piece.splice(at..at + here, added.drain(..));
            (at, removed) = (0, removed - here);
            if removed == 0 {
                return Ok(());
            }
        }
        Err(FormatError::Damaged("a change does not fit the copy"))
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use dns_names::inventory::{Place, Role};
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    fn statement(number: u32) -> Statement {
        Statement {
            name: format!("n{number}").parse().unwrap(),
            data: dns_wire::Data::A(Ipv4Addr::from_bits(number)),
            ttl: None,
            role: Role::Host,
            place: Place::default(),
        }
    }

    #[test]
    fn each_whole_change_is_applied_and_no_torn_or_foreign_one() {
        let (rng, base) = (&mut StdRng::seed_from_u64(0), Base::of(b"a copy"));
        let first = Reading {
            statements: (0..PIECE as u32 + 20).map(statement).collect(),
            ..Reading::default()
        };
        let amended = |bytes: &[u8], base| {
            let mut statements = first.statements.clone();
            apply(bytes, base, &mut statements).unwrap();
            statements
        };
        let (mut file, mut old) = (base.header().unwrap(), first.clone());
        for _ in 0..40 {
            let mut new = old.clone();
            let len = old.statements.len();
            // At the end, across two pieces, and at the start.
            for at in [len - rng.random_range(0..3), PIECE - 5, 0].map(|at| at.min(len)) {
                let end = (at + rng.random_range(0..10)).min(new.statements.len());
                let count = rng.random_range(0..10);
                let added = (0..count).map(|_| statement(rng.random_range(0..10_000)));
                new.statements.splice(at.min(end)..end, added);
            }
            file.extend(encode(&old, &new).unwrap());
            assert_eq!(amended(&file, base), new.statements);
            assert_eq!(amended(&file[..file.len() - 1], base), old.statements);
            old = new;
        }
        assert_eq!(amended(&file, Base::of(b"another")), first.statements);
        assert_eq!(encode(&first, &Reading::default()), None);
    }
}
