//! A vector whose clones share the pages that neither has changed.

use std::{
    iter,
    ops::{Index, IndexMut},
};

use triomphe::Arc;

/// Pages in a group. With two levels, neither a clone nor a change touches many counts.
const GROUP: usize = 64;

type Group<T> = Vec<Arc<[T]>>;

/// Every page but a lone one has `PAGE` items, which is a power of two.
#[derive(Clone)]
pub(super) struct SharedVec<T, const PAGE: usize> {
    groups: Vec<Arc<Group<T>>>,
    len: usize,
}

impl<T, const PAGE: usize> SharedVec<T, PAGE> {
    pub const fn new() -> Self {
        Self {
            groups: Vec::new(),
            len: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        let pages = self.groups.iter().flat_map(|group| group.iter());
        pages.flat_map(|page| page.iter())
    }

    /// How many vectors share the page of an item. A write reads this first.
    pub fn sharers(&self, index: usize) -> usize {
        Arc::strong_count(&self.groups[index / PAGE / GROUP][index / PAGE % GROUP])
    }

    /// Visits the items at each index of the pages that the two do not share.
    pub fn compare(&self, other: &Self, mut visit: impl FnMut(Option<&T>, Option<&T>)) {
        for [ours, theirs] in unshared(&self.groups, &other.groups) {
            let [ours, theirs] = [ours, theirs].map(|group| group.map_or(&[][..], Vec::as_slice));
            for pages in unshared(ours, theirs) {
                let [ours, theirs] = pages.map(Option::unwrap_or_default);
                side_by_side(ours, theirs).for_each(|[ours, theirs]| visit(ours, theirs));
            }
        }
    }
}

impl<T: Clone, const PAGE: usize> SharedVec<T, PAGE> {
    /// Lengthens it to `len` or a little more.
    pub fn grow_to(&mut self, len: usize, filler: &T) {
        if self.len < len.min(PAGE) {
            let first = self.iter().chain(iter::repeat(filler)).cloned();
            let first: Arc<[T]> = first.take(len.next_power_of_two().min(PAGE)).collect();
            (self.len, self.groups) = (first.len(), vec![Arc::new(vec![first])]);
        }
        while self.len < len {
            let group = self.len / PAGE / GROUP;
            self.groups.resize_with(group + 1, Arc::default);
            let page = iter::repeat_n(filler.clone(), PAGE).collect();
            Arc::make_mut(&mut self.groups[group]).push(page);
            self.len += PAGE;
        }
    }

    /// Takes from `other` each page that has changed since `before` and is equal there.
    pub fn share_with(&mut self, other: &Self, before: &Self)
    where
        T: PartialEq,
    {
        let others = other.groups.iter().zip(&before.groups);
        for (ours, (theirs, old)) in self.groups.iter_mut().zip(others) {
            if Arc::ptr_eq(ours, old) {
                continue;
            }
            let others = theirs.iter().zip(old.iter());
            for (ours, (theirs, old)) in Arc::make_mut(ours).iter_mut().zip(others) {
                if !Arc::ptr_eq(ours, old) && ours == theirs {
                    *ours = theirs.clone();
                }
            }
        }
    }
}

impl<T, const PAGE: usize> Index<usize> for SharedVec<T, PAGE> {
    type Output = T;

    fn index(&self, index: usize) -> &T {
        &self.groups[index / PAGE / GROUP][index / PAGE % GROUP][index % PAGE]
    }
}

impl<T: Clone, const PAGE: usize> IndexMut<usize> for SharedVec<T, PAGE> {
    fn index_mut(&mut self, index: usize) -> &mut T {
        let group = Arc::make_mut(&mut self.groups[index / PAGE / GROUP]);
        let page = &mut group[index / PAGE % GROUP];
        if !page.is_unique() {
            *page = page.iter().cloned().collect();
        }
        &mut Arc::get_mut(page).expect("it has just been made our own")[index % PAGE]
    }
}

fn side_by_side<'a, T>(ours: &'a [T], theirs: &'a [T]) -> impl Iterator<Item = [Option<&'a T>; 2]> {
    (0..ours.len().max(theirs.len())).map(|at| [ours.get(at), theirs.get(at)])
}

fn unshared<'a, T: ?Sized>(
    ours: &'a [Arc<T>],
    theirs: &'a [Arc<T>],
) -> impl Iterator<Item = [Option<&'a T>; 2]> {
    side_by_side(ours, theirs)
        .filter(|pair| !matches!(pair, [Some(a), Some(b)] if Arc::ptr_eq(a, b)))
        .map(|pair| pair.map(|side| side.map(Arc::as_ref)))
}
