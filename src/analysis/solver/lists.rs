//! Quantifiers over lists of any length.
//!
//! Each is a variable that any item can make true. Items are made only when [`super::search`] needs a witness, so no
//! bound on a list's length is ever assumed.

use std::rc::Rc;

use foldhash::HashMap;

use super::circuit::{Lit, Rails};
use super::facts::Rail;
use super::nodes::{Node, Origin};
use super::numbers::Point;
use super::problem::Problem;
use crate::model::Truth;
use crate::value::Accessor;

/// A condition on one item.
pub type Body<'p> = Rc<dyn Fn(&mut Problem<'p>, Node) -> Rails + 'p>;

/// "Some item of `list` satisfies `body`", on one rail.
pub(super) struct Quantifier<'p> {
    pub(super) list: Node,
    /// For each position, that the list has an item there which satisfies the body.
    pub(super) instances: Vec<Lit>,
    body: Body<'p>,
    rail: Rail,
    depth: usize,
}

/// Every quantifier.
#[derive(Default)]
pub(super) struct Lists<'p> {
    pub(super) quantifiers: HashMap<Lit, Quantifier<'p>>,
    /// Keyed by the list and by the body's literal for a placeholder item, so that equal quantifiers share a variable.
    by_meaning: HashMap<(Node, Lit), Lit>,
    /// For each list, how many of its items are made, and its quantifiers.
    by_list: HashMap<Node, (usize, Vec<Lit>)>,
    /// The current nesting depth of quantifier bodies.
    depth: usize,
}

impl<'p> Problem<'p> {
    /// Whether some item of `list` satisfies `body`.
    pub fn exists(&mut self, list: Node, body: &Body<'p>) -> Rails {
        let depth = self.lists.depth;
        let probe = self.nodes.item(list, Origin::Probe(list, depth));
        let meaning = self.read_body(body, probe, depth);
        let [surely, maybe] = [Rail::Surely, Rail::Maybe].map(|rail| self.quantify(list, rail.of(meaning), body, rail));
        if surely != maybe {
            self.circuit.clause([!surely, maybe]);
        }
        Rails { surely, maybe }
    }

    /// Whether `list` has an item at `position`.
    pub fn reaches(&mut self, list: Node, position: usize) -> Lit {
        let length = self.nodes.part(list, Accessor::Length);
        !self.below(length, Point { at: position.into(), past: true })
    }

    /// The quantifier that says only that `list` has an item.
    pub(super) fn has_item(&mut self, list: Node) -> Lit {
        let anything: Body = Rc::new(|problem, _| problem.known(Truth::True));
        self.exists(list, &anything).surely
    }

    /// Makes the item of `list` at `position`, and those before it.
    pub(super) fn extend(&mut self, list: Node, position: usize) {
        let (made, quantifiers) = self.lists.by_list.entry(list).or_default();
        *made = (*made).max(position + 1);
        for quantifier in quantifiers.clone() {
            self.instantiate(quantifier, position + 1);
        }
    }

    fn quantify(&mut self, list: Node, meaning: Lit, body: &Body<'p>, rail: Rail) -> Lit {
        if meaning == self.circuit.constant(false) {
            return meaning;
        }
        if let Some(lit) = self.lists.by_meaning.get(&(list, meaning)) {
            return *lit;
        }
        let (lit, depth) = (self.circuit.fresh(), self.lists.depth);
        self.lists.by_meaning.insert((list, meaning), lit);
        self.lists
            .quantifiers
            .insert(lit, Quantifier { list, instances: Vec::new(), body: Rc::clone(body), rail, depth });
        let (made, quantifiers) = self.lists.by_list.entry(list).or_default();
        quantifiers.push(lit);
        let made = *made;
        self.instantiate(lit, made);
        if meaning == self.circuit.constant(true) {
            let first = self.reaches(list, 0);
            self.circuit.clause([!first, lit]);
        }
        lit
    }

    fn instantiate(&mut self, lit: Lit, count: usize) {
        let Some(Quantifier { list, instances, body, rail, depth }) = self.lists.quantifiers.get(&lit) else { return };
        let (list, body, rail, depth) = (*list, Rc::clone(body), *rail, *depth);
        for position in instances.len()..count {
            let item = self.nodes.item(list, Origin::Item(list, position));
            let parts = [self.reaches(list, position), rail.of(self.read_body(&body, item, depth))];
            let instance = self.circuit.all(parts);
            self.circuit.clause([!instance, lit]);
            self.lists.quantifiers.entry(lit).and_modify(|quantifier| quantifier.instances.push(instance));
        }
    }

    fn read_body(&mut self, body: &Body<'p>, item: Node, depth: usize) -> Rails {
        // Nested quantifiers multiply. Past the limit nothing is solved any more, so the answer does not matter.
        if !self.work.spend(1) {
            return self.known(Truth::False);
        }
        let outer = std::mem::replace(&mut self.lists.depth, depth + 1);
        let rails = body(self, item);
        self.lists.depth = outer;
        rails
    }
}
