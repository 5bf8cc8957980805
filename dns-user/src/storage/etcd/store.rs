//! Reads and writes a [`Stack`] in etcd.

use anyhow::{Context, Result, anyhow};
use tokio::task;

use super::stack::{Head, Label, Stack};
use crate::{
    config::Etcd,
    remote::{
        etcd,
        etcd::{Client, Compare, Operation, Put, Span, Watch},
    },
};

/// Well below the 1.5 MiB that etcd allows in a request.
const PART_BYTES: usize = 512 << 10;
const PAGE_PARTS: i64 = 4;

pub const NOT_STORED: &str = "the edit was not stored";
const UNKNOWN: &str = "it is unknown whether the edit was stored; look again once etcd is back";

pub struct Store {
    client: Client,
    prefix: String,
}

impl Store {
    pub fn new(settings: &Etcd) -> Self {
        Self {
            client: Client::new(settings),
            prefix: settings.prefix.trim_end_matches('/').to_owned(),
        }
    }

    /// The newest stack, and etcd's own revision. Only segments that `known` lacks are fetched.
    pub async fn read(&self, known: &Stack) -> Result<(i64, Stack)> {
        let (revision, stored_head) = self.stored_head().await?;
        let head = Head::decode(stored_head.as_deref())
            .with_context(|| format!("cannot read the etcd key {}", self.head_key()))?;
        check_size(&head)?;
        let shared = known.shared_with(&head);
        let mut segments = Vec::from_iter(known.segments.iter().take(shared).cloned());
        for label in head.segments.iter().skip(shared) {
            let directory = self.directory(label);
            let span = Span::below(&directory);
            let (_, parts) = self.client.list(&span, Some(revision), PAGE_PARTS).await?;
            let (label, bytes) = (label.clone(), parts.into_iter().map(|part| part.value));
            let decode = move || label.decode(&Vec::from_iter(bytes).concat());
            let segment = task::spawn_blocking(decode).await?;
            segments.push(segment.with_context(|| format!("cannot read {directory} in etcd"))?);
        }
        let stack = Stack {
            head,
            stored_head,
            segments,
        };
        Ok((revision, stack))
    }

    pub async fn stored_head(&self) -> Result<(i64, Option<Vec<u8>>)> {
        let span = Span::key(self.head_key());
        let (revision, mut pairs) = self.client.list(&span, None, 1).await?;
        Ok((revision, pairs.pop().map(|pair| pair.value)))
    }

    pub async fn watch_head(&self, revision: i64) -> Result<Watch> {
        let span = Span::key(self.head_key());
        self.client.watch(&span, revision).await
    }

    /// Replaces `old` by `new`, whose last segment is `bytes`. False if another head was faster.
    pub async fn swap(&self, old: &Stack, new: &Stack, bytes: &[u8]) -> Result<bool> {
        check_size(&new.head).context(NOT_STORED)?;
        let (label, kept) = new.head.segments.split_last().context(NOT_STORED)?;
        let directory = self.directory(label);
        let is_unchanged = Compare::value(self.head_key().into(), old.stored_head.clone());
        let mut parts = (bytes.chunks(PART_BYTES).enumerate())
            .map(|(number, part)| put(format!("{directory}/{number:06}"), part));
        let last_part = parts.next_back();
        for part in parts {
            let staged = self.client.transact(is_unchanged.clone(), vec![part]);
            if !staged.await.context(NOT_STORED)? {
                return Ok(false);
            }
        }
        let stored_head = new.stored_head.as_deref().unwrap_or_default();
        let operations = (self.garbage(kept.last(), label).map(Operation::Delete))
            .into_iter()
            .chain(last_part)
            .chain([put(self.head_key(), stored_head)]);
        match self
            .client
            .transact(is_unchanged, operations.collect())
            .await
        {
            Ok(true) => Ok(true),
            // The request may have been sent twice, and have lost against itself.
            Ok(false) => self.includes(&new.head).await.context(UNKNOWN),
            Err(failure) if failure.may_have_run => Err(anyhow!(failure).context(UNKNOWN)),
            Err(failure) => Err(anyhow!(failure).context(NOT_STORED)),
        }
    }

    async fn includes(&self, commit: &Head) -> Result<bool> {
        let head = Head::decode(self.stored_head().await?.1.as_deref())?;
        head.includes(commit).context("the edits have moved on")
    }

    /// The keys of absorbed segments, and of those that failed or rival commits have staged.
    fn garbage(&self, last_kept: Option<&Label>, new: &Label) -> [Span; 2] {
        let all = Span::below(&format!("{}/segments", self.prefix));
        let keys = |label| Span::below(&self.directory(label));
        let before = Span {
            key: last_kept.map_or(all.key, |kept| keys(kept).end),
            end: keys(new).key,
        };
        let after = Span {
            key: keys(new).end,
            end: all.end,
        };
        [before, after]
    }

    fn head_key(&self) -> String {
        format!("{}/head", self.prefix)
    }

    fn directory(&self, label: &Label) -> String {
        format!("{}/segments/{}", self.prefix, label.id.escape_debug())
    }
}

fn put(key: String, value: &[u8]) -> Operation {
    Operation::Put(Put {
        key: key.into(),
        value: value.into(),
    })
}

fn check_size(head: &Head) -> Result<()> {
    let sizes = head.segments.iter().map(|label| label.bytes);
    etcd::check_size(head.segments.len(), sizes.fold(0, usize::saturating_add))
}
