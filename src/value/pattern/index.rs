//! A pattern's items in a hash index, so that matching a long list is as fast as matching a short one.

use foldhash::HashMap;
use smallvec::SmallVec;
use smol_str::SmolStr;

/// Parsed items in written order. Each is indexed by a key that any matching value must have; `unfiled` lists the items
/// with no such key.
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
