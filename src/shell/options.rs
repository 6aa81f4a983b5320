//! A program's arguments, read as `getopt` would.

use super::Word;

/// Whether `name` is one of the words of `names`.
pub(crate) fn among(names: &str, name: &str) -> bool {
    names.split(' ').any(|known| known == name)
}

/// Arguments, sorted into options and the rest.
#[derive(Default)]
pub(crate) struct Options {
    /// Each as `-x` or `--name`, with its value if it has one.
    pub(crate) given: Vec<(String, Option<Word>)>,
    pub(crate) positional: Vec<Word>,
}

impl Options {
    /// `valued` lists the options that take a value.
    pub(crate) fn read(args: &[Word], valued: &str) -> Options {
        let (mut options, mut args) = (Options::default(), args.iter());
        while let Some(arg) = args.next() {
            let text = arg.prefix();
            if arg.literal() == Some("--") {
                options.positional.extend(args.by_ref().cloned());
            } else if text.starts_with("--") || (text.len() > 2 && among(valued, text)) {
                let name = text.split('=').next().unwrap_or_default();
                let value = arg
                    .strip_prefix(&format!("{name}="))
                    .or_else(|| among(valued, name).then(|| args.next().cloned())?);
                options.given.push((name.to_owned(), value));
            } else if text.len() > 1 && text.starts_with('-') {
                for (at, letter) in text.char_indices().skip(1) {
                    let name = format!("-{letter}");
                    if among(valued, &name) {
                        let attached = arg.strip_prefix(text.get(..at + letter.len_utf8()).unwrap_or_default());
                        options.given.push((
                            name,
                            attached.filter(|value| value.literal() != Some("")).or_else(|| args.next().cloned()),
                        ));
                        break;
                    }
                    options.given.push((name, None));
                }
            } else {
                options.positional.push(arg.clone());
            }
        }
        options
    }

    pub(crate) fn has(&self, names: &str) -> bool {
        self.given.iter().any(|(name, _)| among(names, name))
    }

    pub(crate) fn values<'a>(&'a self, names: &'a str) -> impl Iterator<Item = &'a Word> {
        self.given.iter().filter(|(name, _)| among(names, name)).filter_map(|(_, value)| value.as_ref())
    }
}
