//! Which keys of saved values may be in the store, so that most parts of a result need no lookup there.

use fastbloom::BloomFilter;
use smol_str::SmolStr;

use crate::store::{StoreError, Tx};

/// A filter starts this small, and is made anew eight times as large when it is crowded. At its largest, 32 MB, it
/// lets ever more keys through to the store, and stays right.
const LEAST_BITS: usize = 1 << 19;
const MAX_BITS: usize = 1 << 28;
const BITS_A_KEY: usize = 12;
/// How many keys one result reads of the store's, beyond twice the lookups that the last one made for want of them.
const LEAST_READ: usize = 1024;

/// It is filled a stretch at a time, and used only once it holds every key.
#[derive(Default)]
pub(super) struct Sieve(Option<Filling>);

struct Filling {
    filter: BloomFilter,
    keys: usize,
    /// The place in the record after which writes are still to be taken in.
    through: i64,
    /// Where the reading of the writes before that goes on, until it is done.
    earlier: Option<(SmolStr, i64)>,
    unsieved: usize,
}

impl Sieve {
    /// Takes in what any server has saved since it last did. Nothing may be saved between this and its use.
    pub fn catch_up(&mut self, tx: &mut Tx) -> Result<(), StoreError> {
        let head = tx.head().seq;
        let own = self.0.get_or_insert_with(|| Filling::new(LEAST_BITS, head));
        let whole = tx.db().keys_saved_after(own.through, &mut |key| own.add(key))?;
        own.through = head;
        let bits = own.filter.num_bits();
        let crowded = own.keys * BITS_A_KEY > bits && bits < MAX_BITS;
        if crowded || !whole {
            *own = Filling { unsieved: own.unsieved, ..Filling::new(if crowded { 8 * bits } else { bits }, head) };
        }
        if let Some(after) = own.earlier.take() {
            let most = LEAST_READ + 2 * std::mem::take(&mut own.unsieved);
            own.earlier = tx.db().saved_keys(&after, most, &mut |key| own.add(key))?;
        }
        Ok(())
    }

    /// Whether nothing has ever been saved.
    pub fn is_empty(&self) -> bool {
        self.0.as_ref().is_some_and(|own| own.earlier.is_none() && own.keys == 0)
    }

    /// False only if no tenant has saved anything under `key`.
    pub fn may_hold(&mut self, key: i64) -> bool {
        let Some(own) = &mut self.0 else { return true };
        own.unsieved += usize::from(own.earlier.is_some());
        own.earlier.is_some() || own.filter.contains_hash(key.cast_unsigned())
    }
}

impl Filling {
    fn new(bits: usize, through: i64) -> Filling {
        let filter = BloomFilter::with_num_bits(bits).hashes(4);
        Filling { filter, keys: 0, through, earlier: Some((SmolStr::default(), i64::MIN)), unsieved: 0 }
    }

    fn add(&mut self, key: i64) {
        self.keys += usize::from(!self.filter.insert_hash(key.cast_unsigned()));
    }
}
