//! One word of a command: unquoted, with a mark wherever the shell will put something that cannot be known.

use std::borrow::Cow;

use smol_str::SmolStr;

// Commands with control characters are refused, so these can mark the unknown parts of a word.
/// A quoted expansion: any text.
pub(super) const TEXT: char = '\u{1}';
/// An unquoted expansion: any text, in any number of words.
pub(super) const WORDS: char = '\u{2}';
/// `*`: part of the names of some files.
pub(super) const STAR: char = '\u{3}';
/// `?` or `[…]`.
pub(super) const QUESTION: char = '\u{4}';
/// `$?` or arithmetic.
pub(super) const NUMBER: char = '\u{5}';
const MARKS: [char; 5] = [TEXT, WORDS, STAR, QUESTION, NUMBER];
/// Unquoted `{`, `,` and `}`, until braces are expanded.
pub(super) const OPEN: char = '\u{6}';
pub(super) const COMMA: char = '\u{7}';
pub(super) const CLOSE: char = '\u{8}';
const MAX_BRACE_WORDS: usize = 64;
const MAX_BRACE_BYTES: usize = 1024;

/// A word after quote removal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Word(SmolStr);

impl Word {
    /// A word that may be anything, or several words.
    pub(crate) const UNKNOWN: Word = Word(SmolStr::new_static("\u{2}"));

    pub(crate) fn plain(text: &str) -> Word {
        Word(text.into())
    }

    /// Its text, if all of it is known.
    pub(crate) fn literal(&self) -> Option<&str> {
        (!self.0.contains(MARKS)).then_some(&self.0)
    }

    /// The known stretches of text. Something unknown stands between each two.
    pub(crate) fn pieces(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.split(MARKS)
    }

    /// The text that it surely begins with.
    pub(crate) fn prefix(&self) -> &str {
        self.pieces().next().unwrap_or_default()
    }

    /// Whether a variable or a substitution stands in it.
    pub(crate) fn has_expansion(&self) -> bool {
        self.0.contains([TEXT, WORDS])
    }

    /// Whether it stands for the names of the files that match it.
    pub(crate) fn has_wildcard(&self) -> bool {
        self.0.contains([STAR, QUESTION])
    }

    /// Whether it holds `name[$(…` as plain text, which Bash runs if it ever reads the word as a variable's name.
    pub(super) fn hides_substitution(&self) -> bool {
        let mut subscripts = self.0.match_indices('[').filter_map(|(at, _)| self.0.split_at_checked(at));
        subscripts.any(|(name, subscript)| {
            name.ends_with(is_name_char) && ["[$(", "[`"].iter().any(|start| subscript.starts_with(start))
        })
    }

    /// The words that it becomes among a command's arguments.
    pub(super) fn into_arguments(self) -> Vec<Word> {
        if !(self.0.contains(OPEN) && (self.0.contains(COMMA) || self.0.contains(".."))) {
            return vec![self.without_braces()];
        }
        let (mut words, mut steps) = (Vec::new(), 4 * MAX_BRACE_WORDS);
        let expanded = self.0.len() <= MAX_BRACE_BYTES && expand_braces(&self.0, &mut words, &mut steps).is_some();
        // The shell drops an empty choice, so that `{,rm}` runs `rm`.
        words.retain(|word| !word.0.is_empty());
        if expanded { words } else { vec![Word::UNKNOWN] }
    }

    /// The word where the shell keeps it whole: an assignment, a here-string, a `[[ ]]`.
    pub(super) fn into_single(self) -> Word {
        Word::plain(&self.0.replace(WORDS, "\u{1}")).without_braces()
    }

    fn without_braces(self) -> Word {
        if !self.0.contains([OPEN, COMMA, CLOSE]) {
            return self;
        }
        Word(self.0.replace(OPEN, "{").replace(COMMA, ",").replace(CLOSE, "}").into())
    }

    /// Whether it may turn into any further words.
    pub(crate) fn splits(&self) -> bool {
        self.0.contains(WORDS)
    }

    /// Its text, with `${_}` for an expansion, `*` or `?` for a wildcard, and `0` for a number.
    pub(crate) fn spelled(&self) -> Cow<'_, str> {
        match self.literal() {
            Some(text) => text.into(),
            None => self
                .0
                .replace([TEXT, WORDS], "${_}")
                .replace(STAR, "*")
                .replace(QUESTION, "?")
                .replace(NUMBER, "0")
                .into(),
        }
    }

    /// The last segment, if it is a path.
    pub(crate) fn file_name(&self) -> Word {
        if self.splits() { self.clone() } else { Word::plain(self.0.rsplit(['/', '\\']).next().unwrap_or_default()) }
    }

    /// The same word with `change` made to each known stretch.
    pub(crate) fn map(&self, change: impl Fn(&str) -> Cow<'_, str>) -> Word {
        let marks = self.0.matches(MARKS).chain([""]);
        Word(self.pieces().zip(marks).map(|(piece, mark)| [&change(piece), mark].concat()).collect())
    }

    /// The same word with anything at all in place of `placeholder`.
    pub(super) fn substituting(&self, placeholder: &str) -> Word {
        Word(self.0.replace(placeholder, "\u{1}").into())
    }

    /// A shell spelling, if all of it is known.
    pub(crate) fn quoted(&self) -> Option<String> {
        let text = self.literal()?;
        let plain = !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "_-./:@%+,".contains(c));
        Some(if plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) })
    }

    /// A shell spelling that reads back as the same word.
    pub(crate) fn respelled(&self) -> String {
        self.quoted().unwrap_or_else(|| {
            let marks = self.0.chars().filter_map(|c| match c {
                TEXT => Some("\"${_}\""),
                WORDS => Some("${_}"),
                STAR => Some("*"),
                QUESTION => Some("?"),
                NUMBER => Some("$?"),
                _ => None,
            });
            let quoted = |piece: &str| Word::plain(piece).quoted().filter(|_| !piece.is_empty()).unwrap_or_default();
            self.pieces().zip(marks.chain([""])).map(|(piece, mark)| quoted(piece) + mark).collect()
        })
    }

    /// What follows `prefix`, if it surely begins so.
    pub(crate) fn strip_prefix(&self, prefix: &str) -> Option<Word> {
        self.0.strip_prefix(prefix).map(Word::plain)
    }

    /// What in it may name a file: itself, the value of `name=value` or `-fvalue`, and what follows `@` or `host:`.
    pub(crate) fn operands(&self) -> Vec<Word> {
        let text = self.0.as_str();
        let value = text.split_once('=').map(|(_, value)| value);
        let attached =
            text.strip_prefix('-').and_then(|rest| rest.get(1..)).filter(|rest| rest.starts_with(['/', '~', '.']));
        let marked = value.unwrap_or(text).strip_prefix(['@', '<']);
        let remote = text
            .split_once(':')
            .map(|(_, path)| path)
            .filter(|path| !path.starts_with("//") || text.starts_with("file:"));
        let whole = (!text.starts_with('-') || self.has_expansion()).then_some(text);
        let found = [whole, value, attached, marked, remote].into_iter().flatten();
        found.filter(|text| !text.is_empty() && !text.contains('\n')).map(Word::plain).collect()
    }
}

/// Whether `c` can be part of a variable's name.
pub(crate) fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Adds the words that `a{b,c}` stands for, innermost braces first; `None` if they are too many.
fn expand_braces(word: &str, words: &mut Vec<Word>, steps: &mut usize) -> Option<()> {
    let Some((before, rest)) = word.rsplit_once(OPEN) else {
        words.push(Word::plain(word).without_braces());
        return (words.len() <= MAX_BRACE_WORDS).then_some(());
    };
    *steps = steps.checked_sub(1)?;
    let mut go_on = |middle: &str, after: &str| expand_braces(&[before, middle, after].concat(), words, steps);
    match rest.split_once(CLOSE) {
        Some((choices, after)) if choices.contains(COMMA) => {
            choices.split(COMMA).try_for_each(|choice| go_on(choice, after))
        }
        Some((range, after)) if range.contains("..") => {
            go_on(&String::from(if range.contains(char::is_alphabetic) { QUESTION } else { NUMBER }), after)
        }
        Some((inner, after)) => go_on(&format!("{{{inner}}}"), after),
        None => go_on("{", rest),
    }
}
