//! An inverted index: from the hash of a word to the positions where it stands.

use foldhash::HashMap;

/// The `next` of a list's last posting.
const END: u32 = u32::MAX;

/// A linked list of positions for each key, oldest first, all in one vector.
#[derive(Debug, Default)]
pub struct Postings {
    /// How many pieces of the corpus it covers.
    pub pieces: usize,
    lists: HashMap<u32, List>,
    postings: Vec<Posting>,
}

/// The postings of one key.
#[derive(Clone, Copy, Debug)]
pub struct List {
    /// The number of the oldest.
    pub first: u32,
    last: u32,
    /// How many there are.
    pub length: u32,
}

#[derive(Debug)]
struct Posting {
    at: u32,
    next: u32,
}

impl Postings {
    #[inline]
    pub fn add(&mut self, key: u32, at: u32) {
        let new = self.postings.len() as u32;
        self.postings.push(Posting { at, next: END });
        let list = self.lists.entry(key).or_insert(List { first: new, last: END, length: 0 });
        if let Some(last) = self.postings.get_mut(list.last as usize) {
            last.next = new;
        }
        list.last = new;
        list.length += 1;
    }

    pub fn list(&self, key: u32) -> Option<List> {
        self.lists.get(&key).copied()
    }

    /// The number and position of each posting of a list, from the one numbered `first`.
    pub fn follow(&self, first: u32) -> impl Iterator<Item = (u32, u32)> {
        let numbered = |number: u32| Some((number, self.postings.get(number as usize)?));
        let postings = std::iter::successors(numbered(first), move |(_, posting)| numbered(posting.next));
        postings.map(|(number, posting)| (number, posting.at))
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        size_of_val(self.postings.as_slice()) + 20 * self.lists.capacity()
    }
}
