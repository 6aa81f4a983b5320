//! The facts that a goal needs, sorted by the value that they are about.

use std::collections::{BTreeMap, BTreeSet};

use smol_str::SmolStr;

use crate::analysis::solver::circuit::Lit;
use crate::analysis::solver::facts::{Fact, Flag, Mark, Rail, Stated, Test};
use crate::analysis::solver::nodes::{Node, Nodes, Origin};
use crate::analysis::solver::search::Needs;
use crate::value::{Accessor, Type};

/// Values that are surely equal.
#[derive(Debug, Default)]
pub struct Class {
    pub members: BTreeSet<Node>,
    /// The literals that make them so.
    pub causes: Vec<Lit>,
}

/// What is asked of each value.
#[derive(Default)]
pub struct Asked {
    pub tests: BTreeMap<Node, Vec<Stated<Test>>>,
    pub marks: BTreeMap<Node, Vec<Stated<Mark>>>,
    pub equal: Vec<Stated<(Node, Node, Rail)>>,
    pub less: Vec<Stated<(Node, Node)>>,
    pub present: BTreeMap<(Node, Option<SmolStr>), bool>,
    pub fits: BTreeMap<Node, bool>,
    /// For each row, the record types that it is of, or is not.
    pub found: BTreeMap<Node, Vec<(SmolStr, bool)>>,
    pub unknown: BTreeSet<Node>,
    pub flags: Vec<(Flag, bool)>,
    /// Every node that a fact mentions, and its ancestors, each mapped to its children among these.
    pub pieces: BTreeMap<Node, BTreeSet<Node>>,
    pub classes: Vec<Class>,
}

impl Asked {
    pub fn new(nodes: &Nodes, needs: &Needs) -> Asked {
        let mut asked = Asked::default();
        for stated in &needs.facts {
            let mut about = Vec::new();
            match stated.fact.clone() {
                Fact::Present(record, name) => {
                    asked.present.insert((record, name), stated.holds);
                    about.extend(stated.holds.then_some(record));
                }
                Fact::Fits(node) => drop(asked.fits.insert(node, stated.holds)),
                Fact::Found(row, record) => {
                    asked.found.entry(row).or_default().push((record, stated.holds));
                    about.push(row);
                }
                Fact::Unknown(node) => {
                    asked.unknown.extend(stated.holds.then_some(node));
                    about.extend(stated.holds.then_some(node));
                }
                Fact::Test(node, test) => {
                    asked.tests.entry(node).or_default().push(stated.about(test));
                    about.push(node);
                }
                Fact::Mark(node, mark) => {
                    asked.marks.entry(node).or_default().push(stated.about(mark));
                    about.push(node);
                }
                Fact::Equal(left, right, rail) => {
                    asked.equal.push(stated.about((left, right, rail)));
                    about.extend([left, right]);
                }
                Fact::Less(left, right) => {
                    asked.less.push(stated.about((left, right)));
                    about.extend([left, right]);
                }
                Fact::Flag(flag) => asked.flags.push((flag, stated.holds)),
            }
            about.into_iter().for_each(|node| asked.mention(nodes, node));
        }
        needs.items.keys().for_each(|list| asked.mention(nodes, *list));
        for stated in asked.equal.clone() {
            if let ((left, right, Rail::Surely), true) = (stated.fact, stated.holds) {
                asked.join(nodes, left, right, vec![stated.lit]);
            }
        }
        asked
    }

    /// The tests on `node` itself.
    pub fn tests_of(&self, node: Node) -> &[Stated<Test>] {
        self.tests.get(&node).map_or(&[], Vec::as_slice)
    }

    /// The marks on `node` itself.
    pub fn marks_of(&self, node: Node) -> &[Stated<Mark>] {
        self.marks.get(&node).map_or(&[], Vec::as_slice)
    }

    /// The scalar parts of `node` that something is asked of.
    pub fn parts_of(&self, nodes: &Nodes, node: Node) -> Vec<(Accessor, Node)> {
        let part = |piece: &Node| match nodes.origin(*piece) {
            _ if matches!(nodes.shape(*piece), Type::List(_)) => None,
            Origin::Part(_, accessor) => Some((*accessor, *piece)),
            _ => None,
        };
        self.pieces.get(&node).into_iter().flatten().filter_map(part).collect()
    }

    /// `node` and every value that is surely equal to it.
    pub fn equals_of(&self, node: Node) -> Vec<Node> {
        let class = self.classes.iter().find(|class| class.members.contains(&node));
        class.map_or_else(|| vec![node], |class| class.members.iter().copied().collect())
    }

    fn mention(&mut self, nodes: &Nodes, node: Node) {
        self.pieces.entry(node).or_default();
        nodes.operands(node).into_iter().for_each(|operand| self.mention(nodes, operand));
        if let Some(parent) = nodes.parent(node)
            && self.pieces.entry(parent).or_default().insert(node)
        {
            self.mention(nodes, parent);
        }
    }

    fn join(&mut self, nodes: &Nodes, left: Node, right: Node, causes: Vec<Lit>) {
        if self.equals_of(left).contains(&right) {
            return;
        }
        let mut joined = Class { members: [left, right].into(), causes };
        for class in
            self.classes.extract_if(.., |class| class.members.contains(&left) || class.members.contains(&right))
        {
            joined.members.extend(class.members);
            joined.causes.extend(class.causes);
        }
        let parts: Vec<_> = joined.members.iter().flat_map(|member| self.parts_of(nodes, *member)).collect();
        let causes = joined.causes.clone();
        self.classes.push(joined);
        for (accessor, part) in parts
            .iter()
            .filter(|(accessor, part)| is_shared_part(nodes.shape(left), *accessor) && !nodes.is_number(*part))
        {
            if let Some((_, first)) = parts.iter().find(|(same, _)| same == accessor) {
                self.join(nodes, *first, *part, causes.clone());
            }
        }
    }
}

/// Whether equal values must agree on this part. Equal URLs may differ in scheme, and equal Windows paths in case.
pub fn is_shared_part(shape: &Type, accessor: Accessor) -> bool {
    accessor != Accessor::Scheme && *shape != Type::Path
}
