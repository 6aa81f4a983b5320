//! What all the conditions of a policy share: atoms, patterns, and the limit on their size.

use std::rc::Rc;

use foldhash::HashMap;
use regex_automata::nfa::thompson::NFA;
use smol_str::SmolStr;

use super::names::Names;
use crate::lang::limits::{MAX_COMPILED_SIZE, MAX_REGEX_BYTES};
use crate::lang::report::{Report, one_of, quote};
use crate::lang::syntax::ast::PatternDecl;
use crate::lang::{Atom, Diagnostic, Formula, NamedPattern, Span, Term};
use crate::model::Truth;
use crate::value::{Pattern, PatternKind, Value};

/// A pattern written inside a condition, read as one kind.
pub struct Inline {
    /// The position of the pattern made of the items that are of this kind, if any is.
    pub pattern: Option<usize>,
    /// For each item that is not valid as this kind, by index, the reason.
    pub faults: HashMap<usize, String>,
}

#[derive(Default)]
pub struct Pool {
    patterns: Vec<NamedPattern>,
    /// For each declared pattern, its position, unless it has an error.
    declared: Vec<Option<usize>>,
    inline: HashMap<(PatternKind, Vec<SmolStr>), Rc<Inline>>,
    atoms: HashMap<Atom, usize>,
    /// What each atom reads beyond the call itself.
    reads: Vec<Reads>,
    /// Comparisons that need only type-check on one of their rule's tools, with the warning to give if none does.
    fits: HashMap<Span, Option<Diagnostic>>,
    size: usize,
}

/// Which costly inputs a formula reads, so that the others need not be prepared for a call.
#[derive(Clone, Copy, Default)]
pub struct Reads {
    pub scope: bool,
    pub attributes: bool,
    pub links: bool,
    pub remembered: bool,
}

impl Reads {
    pub fn add(&mut self, other: Reads) {
        self.attributes |= other.attributes;
        self.scope |= other.scope;
        self.links |= other.links;
        self.remembered |= other.remembered;
    }
}

impl Pool {
    pub fn new(names: &Names<'_>, report: &mut Report) -> Pool {
        let mut pool = Pool::default();
        let affordable = regexes_fit(names, report).is_some();
        for written in names.patterns.iter() {
            let pattern = if affordable { declared(written, report) } else { None };
            let position = pattern
                .map(|pattern| pool.push(written.name.text.clone(), pattern, written.file.is_some(), written.span));
            pool.declared.push(position);
        }
        pool
    }

    fn push(&mut self, name: SmolStr, pattern: Pattern, from_file: bool, span: Span) -> usize {
        self.patterns.push(NamedPattern { name, from_file, pattern, span });
        self.patterns.len() - 1
    }

    /// The position and kind of the pattern at `index` among the declared ones.
    pub fn declared(&self, index: usize) -> Option<(usize, PatternKind)> {
        let position = (*self.declared.get(index)?)?;
        Some((position, self.patterns.get(position)?.pattern.kind()))
    }

    pub fn inline(&mut self, kind: PatternKind, items: Vec<SmolStr>, span: Span) -> Rc<Inline> {
        let key = (kind, items);
        if let Some(known) = self.inline.get(&key) {
            return Rc::clone(known);
        }
        let (pattern, faults) = match Pattern::new(kind, &key.1) {
            Ok(pattern) => (Some(pattern), HashMap::default()),
            Err(faults) => {
                let faults: HashMap<usize, String> = faults.into_iter().collect();
                let good = key.1.iter().enumerate().filter(|(index, _)| !faults.contains_key(index));
                let good: Vec<&SmolStr> = good.map(|(_, item)| item).collect();
                (Pattern::new(kind, &good).ok().filter(|_| !good.is_empty()), faults)
            }
        };
        let inline = Rc::new(Inline {
            pattern: pattern.map(|pattern| self.push(SmolStr::default(), pattern, false, span)),
            faults,
        });
        self.inline.insert(key, Rc::clone(&inline));
        inline
    }

    /// Interns `atom` and returns its formula, or a constant if its truth does not depend on the call.
    pub fn atom(&mut self, atom: Atom) -> Formula {
        match self.constant(&atom) {
            Some(Truth::True) => return Formula::Const(true),
            Some(Truth::False) => return Formula::Const(false),
            _ => {}
        }
        if let Some(position) = self.atoms.get(&atom) {
            return Formula::Atom(*position);
        }
        let reads = Reads { remembered: matches!(atom, Atom::Remembered(..)), ..self.terms_read(atom.terms()) };
        self.atoms.insert(atom, self.reads.len());
        self.reads.push(reads);
        Formula::Atom(self.reads.len() - 1)
    }

    fn constant(&self, atom: &Atom) -> Option<Truth> {
        let pattern = |position: &usize| self.patterns.get(*position).map(|named| &named.pattern);
        Some(match atom {
            Atom::Equal(Term::Const(left), Term::Const(right)) => left.equals(right),
            Atom::Less(Term::Const(left), Term::Const(right)) => (left.ordinal()? < right.ordinal()?).into(),
            Atom::Member(_, Term::Const(Value::List(items))) if items.is_empty() => Truth::False,
            Atom::Member(Term::Const(value), Term::Const(Value::List(items))) => {
                items.iter().map(|item| value.equals(item)).max()?
            }
            Atom::Matches { term: Term::Const(value), pattern: position, quantity } => {
                pattern(position)?.matches(value, *quantity)
            }
            Atom::Contains(Term::Const(Value::Text(text)), position) => pattern(position)?.found_in(text).into(),
            Atom::Source(_, sources) if sources.is_empty() => Truth::False,
            _ => return None,
        })
    }

    pub fn reads(&self, formula: &Formula) -> Reads {
        let mut reads = Reads::default();
        formula.walk(&mut |part| match part {
            Formula::Atom(atom) => reads.add(self.reads.get(*atom).copied().unwrap_or_default()),
            Formula::Exists(list, _) => reads.add(self.terms_read([list])),
            _ => {}
        });
        reads
    }

    pub fn terms_read<'t>(&self, terms: impl IntoIterator<Item = &'t Term>) -> Reads {
        let mut reads = Reads::default();
        for term in terms {
            term.walk(&mut |term| match term {
                Term::Scope(_) => reads.scope = true,
                Term::Attribute(_) => reads.attributes = true,
                Term::Links => reads.links = true,
                Term::Fold(fold) => reads.add(self.reads(&fold.when)),
                _ => {}
            });
        }
        reads
    }

    /// Notes that the comparison at `span` can hold on some tool, or else why it cannot on this one.
    pub fn fit(&mut self, span: Span, misfit: Option<&dyn Fn() -> Diagnostic>) {
        match misfit {
            None => drop(self.fits.insert(span, None)),
            Some(misfit) => drop(self.fits.entry(span).or_insert_with(|| Some(misfit()))),
        }
    }

    /// Counts `parts` towards the limit on the compiled policy, and fails from the moment that it is passed.
    pub fn grow(&mut self, parts: usize, span: Span, report: &mut Report) -> Option<()> {
        let before = self.size;
        self.size = before.saturating_add(parts);
        if before <= MAX_COMPILED_SIZE && self.size > MAX_COMPILED_SIZE {
            let message =
                format!("compiled for each of their tools, the rules have more than {MAX_COMPILED_SIZE} parts");
            report.add(
                Diagnostic::error("limit", span, message)
                    .hint("put rules on fewer tools, and long lists in a `pattern`"),
            );
        }
        (self.size <= MAX_COMPILED_SIZE).then_some(())
    }

    pub fn finish(self, report: &mut Report) -> (Vec<NamedPattern>, Vec<Atom>) {
        for misfit in self.fits.into_values().flatten() {
            let message = format!("this can hold on none of its tools: {}", misfit.message);
            report.add(Diagnostic {
                severity: crate::lang::Severity::Warning,
                code: "never_matches",
                message,
                ..misfit
            });
        }
        let mut atoms: Vec<(Atom, usize)> = self.atoms.into_iter().collect();
        atoms.sort_unstable_by_key(|(_, position)| *position);
        (self.patterns, atoms.into_iter().map(|(atom, _)| atom).collect())
    }
}

/// Checks the total compiled size of the policy's regular expressions, and reports the item that exceeds the limit.
fn regexes_fit(names: &Names<'_>, report: &mut Report) -> Option<()> {
    /// The size at which the `regex` crate refuses one expression. `OVERHEAD` is the rough fixed cost of each.
    const MAX_NFA_BYTES: usize = 10 << 20;
    const OVERHEAD: usize = 4 << 10;
    let patterns = || names.patterns.iter().filter(|pattern| pattern.kind.text == PatternKind::Regex.name());
    let items = || patterns().flat_map(|pattern| &pattern.items);
    // Measuring compiles each expression an extra time, so skip it if there are too few to exceed the limit.
    if items().count() <= MAX_REGEX_BYTES / (MAX_NFA_BYTES + OVERHEAD) {
        return Some(());
    }
    let mut compiler = NFA::compiler();
    compiler.configure(NFA::config().nfa_size_limit(Some(MAX_NFA_BYTES)));
    let mut bytes = 0;
    let Some(last) = items().find(|item| {
        let size = compiler.build(&item.text).map(|automaton| automaton.memory_usage());
        bytes += OVERHEAD + size.unwrap_or_else(|error| error.size_limit().unwrap_or(0));
        bytes > MAX_REGEX_BYTES
    }) else {
        return Some(());
    };
    let message = format!("compiled, the regular expressions take more than {} MiB", MAX_REGEX_BYTES >> 20);
    let hint =
        r"`\w` and `\d` cover all of Unicode, and `[0-9A-Za-z_]` is far smaller; list literals in a `text` pattern";
    report.fail(Diagnostic::error("limit", last.span, message).hint(hint))
}

fn declared(written: &PatternDecl, report: &mut Report) -> Option<Pattern> {
    let Some(kind) = PatternKind::ALL.into_iter().find(|kind| kind.name() == written.kind.text) else {
        let kinds = PatternKind::ALL.map(PatternKind::name);
        let message = format!("there is no kind of pattern {}", quote(&written.kind.text));
        return report.unknown(written.kind.at(), message, kinds, &format!("use {}", one_of(kinds.map(quote))));
    };
    let items: Vec<&str> = written.items.iter().map(|item| item.text.as_str()).collect();
    let compiled = Pattern::new(kind, &items).map_err(|faults| {
        for (index, why) in faults {
            report.add(bad_item(kind, &why, written.items.get(index).map_or(written.span, |item| item.span)));
        }
    });
    compiled.ok()
}

pub fn bad_item(kind: PatternKind, why: &str, span: Span) -> Diagnostic {
    Diagnostic::error("invalid_value", span, format!("this is no `{}` pattern", kind.name())).hint(why)
}
