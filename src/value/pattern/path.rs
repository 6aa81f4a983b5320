//! Patterns over paths, segment by segment. `*` stays inside a segment and matches dotfiles; `**` is any number of
//! segments, so `dir/**` matches `dir` too. An item that begins with `**` floats: it applies below every root.
//!
//! An item matches a path with the same root, ignoring case on Windows. Where the item or the path has a base that is
//! not known (relative, `~`), the answer is unknown if some base would make them match. Under `Any` it is also unknown
//! if they match but for case, Unicode form, trailing dots or a Windows short name.

use smol_str::SmolStr;

use super::glob::{Glob, Step, match_steps};
use super::{Faults, Index, parse_all};
use crate::model::text::{fold, upper_case};
use crate::model::{Quantity, Truth};
use crate::value::Path;
use crate::value::path::Root;

/// One item of a `path` pattern.
#[derive(Clone, Debug)]
pub(crate) struct PathItem {
    /// `None` if it floats. Never `Elsewhere`.
    pub(crate) root: Option<Root>,
    /// Over `Path::segments`.
    pub(crate) steps: Vec<Step>,
    folded: Vec<Step>,
}

/// The items of a `path` pattern.
#[derive(Clone, Debug)]
pub(crate) struct Paths {
    /// Filed under the last literal segment.
    pub(crate) index: Index<PathItem>,
    /// The items that end in a wildcard. A non-absolute path is tried against all of them, because their index key may
    /// lie in its unknown base folder.
    open_ended: Vec<usize>,
}

impl Paths {
    pub(super) fn compile(items: &[SmolStr]) -> Result<Paths, Faults> {
        let literal = |step: &Step| step.glob()?.literal().cloned();
        let items = parse_all(items, parse)?;
        let open = items.iter().enumerate().filter(|(_, item)| item.folded.last().and_then(literal).is_none());
        let open_ended = open.map(|(position, _)| position).collect();
        Ok(Paths { index: Index::new(items, |item| item.folded.iter().rev().find_map(literal)), open_ended })
    }

    pub(super) fn matches(&self, path: &Path, quantity: Quantity) -> Truth {
        if path.has_expansion() {
            return Truth::maybe(!self.index.items().is_empty());
        }
        let segments: Vec<&str> = path.segments().collect();
        let loose: Vec<Glob> = segments.iter().map(|segment| loosen(segment, path)).collect();
        let judge = |item: &PathItem| item.matches(path, &segments, &loose, quantity);
        if loose.is_empty() || loose.iter().any(|segment| segment.literal().is_none()) {
            return Truth::any(self.index.items().iter().map(judge));
        }
        let mut names: Vec<&SmolStr> = loose.iter().filter_map(Glob::literal).collect();
        names.sort_unstable();
        names.dedup();
        let filed = names.into_iter().flat_map(|name| self.index.under(name));
        let open =
            self.open_ended.iter().take_while(|_| !path.is_absolute()).filter_map(|at| self.index.items().get(*at));
        Truth::any(filed.chain(self.index.unfiled()).chain(open).map(judge))
    }
}

fn parse(source: &str) -> Result<PathItem, String> {
    if source.contains('?') {
        return Err("`?` is no wildcard here; use `*`".to_owned());
    }
    if source.split(['/', '\\']).any(|segment| segment == "..") {
        Step::segment("..")?;
    }
    let path =
        Path::parse(&source.strip_prefix("//").map_or_else(|| source.to_owned(), |share| format!("\\\\{share}")))?;
    let steps: Vec<Step> = path.segments().map(Step::segment).collect::<Result<_, _>>()?;
    let root = match path.root() {
        Root::Elsewhere => return Err("a pattern has no variables; for the home folder, write `~/`".to_owned()),
        Root::Relative if source.starts_with("**") => None,
        root => Some(root),
    };
    let folded = steps.iter().map(|step| step.map(Glob::folded)).collect();
    Ok(PathItem { root, steps, folded })
}

/// Every name that `segment` may stand for on some file system, folded.
fn loosen(segment: &str, path: &Path) -> Glob {
    let folded = fold(segment.trim_end_matches(['.', ' ']).trim_start());
    match folded.split_once('~') {
        _ if path.has_wildcard() => folded.split(['*', '?']).collect(),
        // `PROGRA~1`: the short name drops a leading dot too.
        Some((stem, after)) if path.root() == Root::Windows && after.starts_with(|c: char| c.is_ascii_digit()) => {
            ["", stem.get(..2).unwrap_or_default(), ""].into_iter().collect()
        }
        _ => [folded].into_iter().collect(),
    }
}

impl PathItem {
    fn matches(&self, path: &Path, segments: &[&str], loose: &[Glob], quantity: Quantity) -> Truth {
        let same_root = self.root.is_none_or(|root| root == path.root());
        let upper = |text: &str| text.chars().map(upper_case).collect::<SmolStr>();
        let fits = |glob: &Glob, segment: &&str| match path.root() {
            _ if path.has_wildcard() && segment.contains(['*', '?']) => glob.matches_everything(),
            Root::Windows => glob.map(upper).matches(&upper(segment)),
            _ => glob.matches(segment),
        };
        if same_root && match_steps(&self.steps, segments, fits) {
            return Truth::True;
        }
        let rooted = matches!(self.root, Some(Root::Posix | Root::Windows));
        if quantity == Quantity::All && path.is_absolute() && (rooted || self.root.is_none()) && !path.has_wildcard() {
            return Truth::False;
        }
        Truth::maybe(self.may_match(path, loose))
    }

    fn may_match(&self, path: &Path, loose: &[Glob]) -> bool {
        let fits = |glob: &Glob, segment: &Glob| {
            // A shell's wildcard does not match a leading dot.
            let first = |glob: &Glob| glob.pieces().first().cloned().unwrap_or_default();
            let hidden = path.has_wildcard() && first(segment).is_empty() && first(glob).starts_with('.');
            // To Windows, `//server/share` is a network path.
            let server = || first(glob).strip_prefix("\\\\").is_some_and(|server| segment.matches(server));
            (glob.overlaps(segment) && !hidden) || server()
        };
        let whole = |steps: &[Step]| match_steps(steps, loose, fits);
        if whole(&self.folded) {
            return true;
        }
        // The item's base folder is unknown, so the item may match any tail of the path.
        if self.root == Some(Root::Relative)
            || (self.root == Some(Root::Home) && !matches!(path.root(), Root::Home | Root::Relative))
        {
            let floating: Vec<Step> = [Step::Run].into_iter().chain(self.folded.iter().cloned()).collect();
            if whole(&floating) {
                return true;
            }
        }
        // The path's base folder is unknown, so the path may match any tail of the item.
        let same_base = self.root == Some(path.root());
        let mut endings = (1..=self.folded.len()).filter_map(|from| self.folded.get(from..));
        // Any word of a command could be a file in a forbidden folder, so a word must match a named segment, not just
        // `*`.
        let names = |steps: &[Step]| steps.first().and_then(Step::glob).is_some_and(|glob| !glob.matches_everything());
        let only_wildcards = loose.first().is_some_and(Glob::matches_everything);
        !path.is_absolute()
            && !same_base
            && !only_wildcards
            && endings.any(|steps| (!path.is_word() || names(steps)) && whole(steps))
    }
}
