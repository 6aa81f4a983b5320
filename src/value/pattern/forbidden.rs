//! How a forbidden list reads a `command` item: by what the command does, however it is spelled.
//!
//! The program counts without its folder. The item's options must all be given, in any order or cluster, and more may
//! be. Its other words must be given in order. Where only the program's own manual could tell, the answer is unknown.

use super::command::{possible, surely_fits};
use super::glob::{Glob, Step};
use crate::model::Truth;
use crate::model::text::fold;
use crate::shell::{Table, Word};
use crate::value::Path;

#[derive(Clone, Debug)]
pub(super) struct Forbidden {
    pub(super) program: Glob,
    options: Vec<Glob>,
    operands: Vec<Step>,
}

impl Forbidden {
    pub(super) fn new(steps: &[Step]) -> Forbidden {
        let program = match steps.first().and_then(Step::glob) {
            Some(glob) => match glob.literal() {
                Some(name) => Word::plain(name).program().pieces().collect(),
                None => Glob::new(&fold(glob.pieces().join("*").rsplit('/').next().unwrap_or_default())),
            },
            None => Glob::new("*"),
        };
        let args = steps.iter().skip(usize::from(steps.first() != Some(&Step::Run)));
        let (options, operands): (Vec<_>, Vec<_>) = args
            .cloned()
            .partition(|step| step.glob().and_then(|glob| glob.pieces().first()).is_some_and(|text| is_option(text)));
        Forbidden { program, options: options.iter().filter_map(Step::glob).cloned().collect(), operands }
    }

    /// Whether running `words` does what the item describes.
    pub(super) fn matches(&self, words: &[Word]) -> Truth {
        let Some((program, args)) = words.split_first() else { return Truth::False };
        let program = program.program();
        if program.splits() {
            return Truth::Unknown;
        }
        let named = fits(&self.program, &program);
        if named == Truth::False {
            return named;
        }
        let options = Truth::all(self.options.iter().map(|option| has_option(option, args)));
        if options == Truth::False {
            return options;
        }
        let valued = Table::built_in().valued_options(program.literal().unwrap_or_default());
        named.min(options).min(self.has_operands(args, &valued))
    }

    /// Whether the item's operands are among `args`, in order. `reached[n]` is how sure it is that the first `n` were
    /// seen.
    fn has_operands(&self, args: &[Word], valued: &[&str]) -> Truth {
        let mut reached = vec![Truth::False; self.operands.len() + 1];
        let mut carry = Truth::True;
        for (state, step) in reached.iter_mut().zip(self.operands.iter().map(Some).chain([None])) {
            *state = carry;
            carry = if step == Some(&Step::Run) { carry } else { Truth::False };
        }
        let mut option_before: Option<&str> = None;
        for arg in args {
            let text = arg.prefix();
            if arg.splits() && reached.iter().any(|state| *state != Truth::False) {
                reached.iter_mut().for_each(|state| *state = (*state).max(Truth::Unknown));
            }
            if is_option(text) {
                option_before = Some(text).filter(|option| *option != "--" && !option.contains('='));
                continue;
            }
            let option = option_before.take();
            if option.is_some_and(|option| valued.contains(&option)) && reached.get(1) == Some(&Truth::False) {
                continue;
            }
            // This word may not be an operand: it may be an option's value, expand to an option, or be like `+nightly`.
            let is_value =
                Truth::maybe(option.is_some() || text.starts_with('+') || (text.is_empty() && arg.has_expansion()));
            let mut advanced = Truth::False;
            for (position, state) in reached.iter_mut().enumerate() {
                let step = self.operands.get(position);
                let stays = match step {
                    Some(Step::Run) => Truth::True,
                    // A word in the subcommand's position can be skipped only if it may be an option's value.
                    Some(Step::One(glob)) if self.is_subcommand(position, glob) => is_value,
                    _ => Truth::Unknown,
                };
                let before = std::mem::replace(state, (*state).min(stays).max(advanced));
                advanced = match step {
                    Some(Step::One(glob)) if before != Truth::False => before.min(operand_fits(glob, arg)),
                    Some(Step::Run) => *state,
                    _ => Truth::False,
                };
            }
        }
        reached.last().copied().unwrap_or(Truth::False)
    }

    /// Whether the item's operands up to `glob` are all bare words, as subcommands are, rather than files or values.
    fn is_subcommand(&self, position: usize, glob: &Glob) -> bool {
        let bare = glob.literal().is_some_and(|word| word.chars().all(|c| c.is_ascii_lowercase() || "-:".contains(c)));
        bare && position < 2
    }
}

fn is_option(text: &str) -> bool {
    text.len() > 1 && text.starts_with('-')
}

fn fits(glob: &Glob, word: &Word) -> Truth {
    if surely_fits(glob, word) {
        Truth::True
    } else {
        Truth::maybe(word.literal().is_none() && glob.overlaps(&possible(word)))
    }
}

/// As [`fits`], and `/etc/./passwd` or `~/` are the paths that they lead to.
fn operand_fits(glob: &Glob, word: &Word) -> Truth {
    let as_path = |word: &Word| Path::of_word(word, false);
    let same_path = !word.has_expansion() && !word.prefix().is_empty() && {
        let given = as_path(word);
        glob.matches(given.as_str()) || glob.literal().is_some_and(|wanted| as_path(&Word::plain(wanted)) == given)
    };
    if same_path { Truth::True } else { fits(glob, word) }
}

fn has_option(option: &Glob, args: &[Word]) -> Truth {
    let given = || args.iter().take_while(|arg| arg.literal() != Some("--"));
    let as_written = Truth::any(args.iter().map(|arg| fits(option, arg)));
    // A trailing `*` may be empty, so for `--force*` also try the other spellings of `--force`.
    let shortest = option.pieces().split_first().filter(|(_, rest)| rest.iter().all(|piece| piece.is_empty()));
    let Some((wanted, _)) = shortest.filter(|_| as_written != Truth::True) else { return as_written };
    let long_names = || given().filter_map(|arg| arg.prefix().strip_prefix("--")?.split('=').next());
    let clusters =
        || given().filter_map(|arg| arg.prefix().strip_prefix('-').filter(|letters| !letters.starts_with('-')));
    let respelled = match wanted.strip_prefix("--") {
        Some(name) if long_names().any(|given| given == name) => Truth::True,
        // Long options may be cut short, and most have their initial as a short form.
        Some(name) => Truth::maybe(
            long_names().any(|given| !given.is_empty() && name.starts_with(given))
                || name
                    .chars()
                    .next()
                    .is_some_and(|initial| clusters().any(|letters| letters.len() <= 4 && letters.contains(initial))),
        ),
        // `find -delete` is one option, not six.
        None if wanted.len() > 5 => Truth::False,
        None => Truth::all(wanted.chars().skip(1).map(|letter| {
            if clusters()
                .any(|letters| letters.chars().take_while(char::is_ascii_alphanumeric).any(|given| given == letter))
            {
                return Truth::True;
            }
            let other_case = letter == 'r' && clusters().any(|letters| letters.contains('R'));
            let unknown = given().any(|arg| arg.has_expansion() && (arg.splits() || matches!(arg.prefix(), "" | "-")));
            Truth::maybe(
                other_case || unknown || long_names().any(|name| name.starts_with(letter.to_ascii_lowercase())),
            )
        })),
    };
    as_written.max(respelled)
}
