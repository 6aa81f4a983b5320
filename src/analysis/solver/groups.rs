//! Patterns, cut into the groups of items that always occur together.
//!
//! A pattern is the disjunction of its groups, so splitting, reordering, renaming or repeating one changes no formula,
//! and a list of ten thousand items that a change leaves alone costs one variable.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use smol_str::SmolStr;

use super::nodes::Side;
use crate::lang::Program;
use crate::model::{Quantity, Truth};
use crate::value::{Pattern, PatternKind, Value};

/// Items of one kind, of which a value has to match one.
#[derive(Debug)]
pub struct Group {
    id: usize,
    /// What the items are.
    pub kind: PatternKind,
    /// The items, as written.
    pub items: Vec<SmolStr>,
    compiled: OnceCell<Option<Pattern>>,
}

impl Group {
    /// A temporary group that belongs to no pattern. All such groups share one id, so none may be used in a fact.
    pub fn apart(kind: PatternKind, items: Vec<SmolStr>) -> Group {
        Group { id: usize::MAX, kind, items, compiled: OnceCell::new() }
    }

    /// The items as a pattern. They came out of patterns, so they compile.
    pub fn pattern(&self) -> Option<&Pattern> {
        self.compiled.get_or_init(|| Pattern::new(self.kind, &self.items).ok()).as_ref()
    }

    /// Whether `value` matches an item.
    pub fn matches(&self, value: &Value, quantity: Quantity) -> Truth {
        self.pattern().map_or(Truth::Unknown, |pattern| pattern.matches(value, quantity))
    }

    /// Whether a match can be unknown.
    pub fn may_be_unknown(&self) -> bool {
        match self.kind {
            PatternKind::Text | PatternKind::Email | PatternKind::Host | PatternKind::Account | PatternKind::Phone => {
                false
            }
            PatternKind::Url | PatternKind::Path | PatternKind::Command => true,
            PatternKind::Regex => self.matches(&Value::Text("".into()), Quantity::All) == Truth::Unknown,
        }
    }
}

impl PartialEq for Group {
    fn eq(&self, other: &Group) -> bool {
        self.id == other.id
    }
}

impl Eq for Group {}

impl Hash for Group {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

/// The groups of each pattern of one or two policies.
#[derive(Debug)]
pub struct Groups([Vec<Vec<Rc<Group>>>; 2]);

impl Groups {
    /// Groups the items by the patterns that hold them.
    pub fn new(old: &Program, new: Option<&Program>) -> Groups {
        let programs = [Some(old), new].map(|program| program.map_or(&[][..], |program| &program.patterns));
        let mut holders = BTreeMap::<_, Vec<(usize, usize)>>::new();
        for (side, patterns) in programs.iter().enumerate() {
            for (position, named) in patterns.iter().enumerate() {
                for item in named.pattern.items() {
                    holders.entry((named.pattern.kind(), item)).or_default().push((side, position));
                }
            }
        }
        let mut grouped = BTreeMap::<_, Vec<SmolStr>>::new();
        for ((kind, item), mut holders) in holders {
            holders.dedup();
            // A regex stands alone, since one that is unknown for every text must not hide behind another.
            let alone = (kind == PatternKind::Regex).then_some(item);
            grouped.entry((kind, holders, alone)).or_default().push(item.clone());
        }
        let mut groups = programs.map(|patterns| vec![Vec::new(); patterns.len()]);
        for (id, ((kind, holders, _), items)) in grouped.into_iter().enumerate() {
            let group = Rc::new(Group { id, kind, items, compiled: OnceCell::new() });
            for (side, position) in holders {
                if let Some(pattern) = groups.get_mut(side).and_then(|patterns| patterns.get_mut(position)) {
                    pattern.push(Rc::clone(&group));
                }
            }
        }
        Groups(groups)
    }

    /// The groups of one pattern.
    pub fn of(&self, side: Side, pattern: usize) -> &[Rc<Group>] {
        side.of(self.0.each_ref()).get(pattern).map_or(&[], Vec::as_slice)
    }
}
