//! The two kinds of wildcard: `*` inside a text, and a run of whole segments or words.

use smallvec::SmallVec;
use smol_str::SmolStr;

/// Literal pieces with a `*`, which stands for any text, between each two.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Glob(SmallVec<[SmolStr; 1]>);

impl Glob {
    /// Every `*` in `source` is a wildcard.
    pub(crate) fn new(source: &str) -> Glob {
        source.split('*').collect()
    }

    /// The literal pieces; at least one.
    pub(crate) fn pieces(&self) -> &[SmolStr] {
        &self.0
    }

    /// The one text that it matches, if it has no wildcard.
    pub(crate) fn literal(&self) -> Option<&SmolStr> {
        if let [only] = self.pieces() { Some(only) } else { None }
    }

    /// Whether it is only wildcards.
    pub(crate) fn matches_everything(&self) -> bool {
        self.0.len() > 1 && self.0.iter().all(SmolStr::is_empty)
    }

    pub(crate) fn matches(&self, text: &str) -> bool {
        match self.pieces() {
            [first, middle @ .., last] => {
                let inner = text.strip_prefix(first.as_str()).and_then(|rest| rest.strip_suffix(last.as_str()));
                inner.is_some_and(|inner| in_order(middle, inner))
            }
            only => only.iter().all(|only| only == text),
        }
    }

    /// Whether it matches some stretch of `text`.
    pub(crate) fn found_in(&self, text: &str) -> bool {
        in_order(self.pieces(), text)
    }

    /// Whether some text matches both.
    pub(crate) fn overlaps(&self, other: &Glob) -> bool {
        match (self.pieces(), other.pieces()) {
            ([only], _) => other.matches(only),
            (_, [only]) => self.matches(only),
            ([a, .., y], [b, .., z]) => {
                (a.starts_with(b.as_str()) || b.starts_with(a.as_str()))
                    && (y.ends_with(z.as_str()) || z.ends_with(y.as_str()))
            }
            _ => false,
        }
    }

    /// The same glob with `change` made to each piece.
    pub(crate) fn map<T: Into<SmolStr>>(&self, change: impl Fn(&str) -> T) -> Glob {
        self.0.iter().map(|piece| change(piece)).collect()
    }

    /// The same glob over folded text.
    pub(crate) fn folded(&self) -> Glob {
        self.0.iter().map(|piece| crate::model::text::fold(piece)).collect()
    }
}

impl<T: Into<SmolStr>> FromIterator<T> for Glob {
    fn from_iter<I: IntoIterator<Item = T>>(pieces: I) -> Glob {
        Glob(pieces.into_iter().map(Into::into).collect())
    }
}

fn in_order(pieces: &[SmolStr], text: &str) -> bool {
    pieces.iter().try_fold(text, |rest, piece| Some(rest.split_once(piece.as_str())?.1)).is_some()
}

/// One element of a pattern over segments or words.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Step {
    /// One segment or word.
    One(Glob),
    /// Any number of them, none included: `**` in a path, a lone `*` in a command.
    Run,
}

impl Step {
    /// One segment of a path or URL pattern.
    pub(super) fn segment(source: &str) -> Result<Step, String> {
        match source {
            "**" => Ok(Step::Run),
            ".." => Err("`..` cannot stand in a pattern; write the path that it leads to".to_owned()),
            _ if source.contains("**") => Err("`**` stands alone between slashes, as in `a/**/*.txt`".to_owned()),
            _ if source.contains('{') && source.contains(',') => {
                Err("`{a,b}` is not expanded; write one item for each choice".to_owned())
            }
            _ => Ok(Step::One(Glob::new(source))),
        }
    }

    pub(crate) fn glob(&self) -> Option<&Glob> {
        if let Step::One(glob) = self { Some(glob) } else { None }
    }

    pub(super) fn map(&self, change: impl Fn(&Glob) -> Glob) -> Step {
        self.glob().map_or(Step::Run, |glob| Step::One(change(glob)))
    }
}

/// Whether `steps` match all of `items`. It backtracks only to the latest `Run`, so it takes O(steps × items).
pub(crate) fn match_steps<T>(steps: &[Step], items: &[T], fits: impl Fn(&Glob, &T) -> bool) -> bool {
    // Check the last step first: most patterns, such as `**/*.pem`, fail there.
    if steps.last().and_then(Step::glob).is_some_and(|glob| !items.last().is_some_and(|last| fits(glob, last))) {
        return false;
    }
    let (mut step, mut item) = (0, 0);
    let mut retry = None;
    loop {
        match (steps.get(step), items.get(item)) {
            (None, None) => return true,
            (Some(Step::Run), _) if step + 1 == steps.len() => return true,
            (Some(Step::Run), _) => {
                step += 1;
                retry = Some((step, item + 1));
            }
            (Some(Step::One(glob)), Some(next)) if fits(glob, next) => (step, item) = (step + 1, item + 1),
            _ => match retry {
                Some((after_run, from)) if from <= items.len() => {
                    (step, item) = (after_run, from);
                    retry = Some((after_run, from + 1));
                }
                _ => return false,
            },
        }
    }
}
