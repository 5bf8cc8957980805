//! Files that are kept for the administrator to look at, and the warnings that point to them.

use std::{fs, io, path::PathBuf};

use anyhow::{Context, Result};

use super::{Directory, lock};

/// For each name and reason. None is ever deleted, so past this the write that needs one fails.
const MOST: usize = 16;

#[derive(Clone, Copy)]
pub(super) enum Reason {
    /// Someone else put it in the place of a journal.
    Found,
    /// A backup of edits that could not be compared with etcd's.
    Unmerged,
}

impl Reason {
    fn infix(self) -> &'static str {
        match self {
            Self::Found => ".found-",
            Self::Unmerged => ".unmerged-",
        }
    }

    fn warning(self, name: &str) -> String {
        match self {
            Self::Found => format!(
                "was put in the place of `{name}`, or written over it, while the daemon ran. It \
                 was set aside, and what is served was stored again. Delete it, or stop the daemon \
                 and move it back"
            ),
            Self::Unmerged => "holds the edits that this head served before it took etcd's, since \
                it could not tell which were newer. Delete it, or pass it to `fabricdns restore`"
                .into(),
        }
    }
}

impl Directory {
    /// Renames the file, so that a `cp` that is still writing it finishes there.
    pub(super) fn set_aside(&self, name: &str) -> Result<()> {
        let path = self.path.join(name);
        if path.symlink_metadata().is_err() {
            self.note(format!(
                "{} was removed while the daemon ran, and was written again",
                path.display()
            ));
            return Ok(());
        }
        fs::rename(&path, self.path.join(self.free_name(name, Reason::Found)?))
            .with_context(|| format!("cannot set aside what is now at {}", path.display()))
    }

    pub(super) fn free_name(&self, name: &str, reason: Reason) -> Result<String> {
        let stem = format!("{name}{}", reason.infix());
        let mut names = (1..=MOST).map(|number| format!("{stem}{number}"));
        let free = names.find(|name| self.path.join(name).symlink_metadata().is_err());
        free.with_context(|| {
            let stem = self.path.join(&stem);
            format!(
                "{MOST} files are set aside, the limit; delete {}*",
                stem.display()
            )
        })
    }

    /// For what leaves no file behind, and so is shown until the daemon ends.
    pub(super) fn note(&self, event: String) {
        lock(&self.events).insert(event);
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.path).into_iter().flatten();
        let mut warnings = Vec::from_iter(entries.filter_map(warning));
        warnings.sort_unstable();
        warnings.extend(lock(&self.events).iter().cloned());
        warnings
    }
}

fn warning(entry: io::Result<fs::DirEntry>) -> Option<String> {
    let path: PathBuf = entry.ok()?.path();
    let file_name = path.file_name()?.to_str()?;
    [Reason::Found, Reason::Unmerged]
        .into_iter()
        .find_map(|reason| {
            let (name, number) = file_name.split_once(reason.infix())?;
            number.parse::<usize>().ok()?;
            Some(format!("{} {}", path.display(), reason.warning(name)))
        })
}
