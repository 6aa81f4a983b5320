//! A pattern's items, filed so that a long list costs what a short one does.

use foldhash::HashMap;
use smallvec::SmallVec;
use smol_str::SmolStr;

/// Parsed items in their written order, each filed under a text that a matching value must have, if there is one.
#[derive(Clone, Debug)]
pub(crate) struct Index<T> {
    items: Vec<T>,
    filed: HashMap<SmolStr, SmallVec<[u32; 4]>>,
    unfiled: Vec<u32>,
}

impl<T> Index<T> {
    pub(super) fn new(items: Vec<T>, key: impl Fn(&T) -> Option<SmolStr>) -> Index<T> {
        let (mut filed, mut unfiled) = (HashMap::<_, SmallVec<_>>::default(), Vec::new());
        for (position, item) in (0..).zip(&items) {
            match key(item) {
                Some(key) => filed.entry(key).or_default().push(position),
                None => unfiled.push(position),
            }
        }
        Index { items, filed, unfiled }
    }

    /// Every item, as in [`Pattern::items`](super::Pattern::items).
    pub(crate) fn items(&self) -> &[T] {
        &self.items
    }

    #[inline]
    pub(super) fn under(&self, key: &str) -> impl Iterator<Item = &T> + use<'_, T> {
        self.at(self.filed.get(key).map_or(&[], SmallVec::as_slice))
    }

    #[inline]
    pub(super) fn unfiled(&self) -> impl Iterator<Item = &T> {
        self.at(&self.unfiled)
    }

    #[inline]
    fn at<'a>(&'a self, positions: &'a [u32]) -> impl Iterator<Item = &'a T> {
        positions.iter().filter_map(|position| self.items.get(*position as usize))
    }
}
