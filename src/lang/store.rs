//! Stores: which tools can read back what another tool wrote.

use smol_str::SmolStr;

use super::report::all_of;
use super::{Diagnostic, Program, Saves, Span, Tool};
use crate::model::Trust;

/// One `store` declaration. Its tools name it in [`Tool::stores`].
#[derive(Clone, Debug)]
pub struct Store {
    /// Its name.
    pub name: SmolStr,
    /// Whether the host puts its content into the system prompt.
    pub system_prompt: bool,
    /// Its declaration.
    pub span: Span,
}

impl Program {
    /// Whether what the tool `writer` keeps can come back through the tool `reader`, or for `None` through the system
    /// prompt. It can if they share a store, and is assumed to if either is in no store or is not declared.
    #[cfg_attr(feature = "internals", visibility::make(pub))]
    pub(crate) fn may_read_back(&self, writer: &str, reader: Option<&str>) -> bool {
        self.stores_of(Some(writer)).is_empty() || self.stores_of(reader).is_empty() || self.share_store(writer, reader)
    }

    /// Whether a `store` declaration names both.
    pub(crate) fn share_store(&self, one: &str, other: Option<&str>) -> bool {
        self.stores_of(Some(one)).iter().any(|store| self.stores_of(other).binary_search(store).is_ok())
    }

    fn stores_of(&self, tool: Option<&str>) -> &[usize] {
        tool.map_or(&self.system_prompt_stores, |name| self.tool(name).map_or(&[], |tool| &tool.stores))
    }
}

/// Notes that name the pairs of a writer and a reader that share a store only by assumption.
///
/// Only readers that return trusted or saved values are named: only for them can the assumption cause extra prompts.
pub fn assumed_sharing(program: &Program) -> Vec<Diagnostic> {
    let vouches = |tool: &&Tool| tool.returns.iter().any(|clause| clause.saved || clause.trust >= Trust::Trusted);
    let writers = program.tools.iter().filter(|tool| tool.saves != Saves::Nothing);
    let (loose_writers, stored_writers): (Vec<&Tool>, Vec<&Tool>) = writers.partition(|tool| tool.stores.is_empty());
    let readers: Vec<&Tool> = program.tools.iter().filter(vouches).collect();
    let loose_readers: Vec<&Tool> = readers.iter().copied().filter(|tool| tool.stores.is_empty()).collect();

    let names = |tools: &[&Tool]| all_of(tools.iter().map(|tool| tool.name.as_str()));
    let note = |at: Span, writers: &[&Tool], readers: &[&Tool], system_prompt: bool| {
        let readers = match (readers, system_prompt) {
            ([], _) => "the system prompt".to_owned(),
            (_, true) => format!("the system prompt, {}", names(readers)),
            (_, false) => names(readers),
        };
        let message = format!("what is written by {} is assumed to be read back through {readers}", names(writers));
        Diagnostic::note("assumed_store", Span { end: at.start + "tool".len(), ..at }, message)
    };
    let mut notes = Vec::new();
    if let Some(first) = loose_writers.first() {
        let hint = "these writers are in no store: say `store NAME: writer, reader`, or `saves nothing`";
        notes.push(note(first.span, &loose_writers, &readers, true).hint(hint));
    }
    let loose_prompt = program.system_prompt_stores.is_empty();
    if let Some(writer) = stored_writers.first().filter(|_| loose_prompt || !loose_readers.is_empty()) {
        let hint = "these readers are in no store: put each in one, alone if nothing writes to it, \
                    as in `store instructions: system prompt`";
        let at = loose_readers.first().unwrap_or(writer).span;
        notes.push(note(at, &stored_writers, &loose_readers, loose_prompt).hint(hint));
    }
    notes
}
