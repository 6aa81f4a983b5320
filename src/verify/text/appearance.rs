//! Whether a browser shows an element's text, as far as its attributes and inline style tell.

use std::sync::LazyLock;

use html5gum::StartTag;
use regex::Regex;

use super::pattern;

/// What an element passes on to its children.
#[derive(Clone, Copy, Default)]
pub struct Appearance {
    /// The element is out of sight, whatever style its children have.
    removed: bool,
    /// The font is too small to read. A child can undo this: mail layouts set size zero on a wrapper, and a real size
    /// inside.
    tiny: bool,
    white_text: bool,
    transparent_text: bool,
    /// The background has a colour, or a class may give it one.
    tinted: bool,
}

impl Appearance {
    /// Whether the whole element is out of sight.
    pub fn is_removed(self) -> bool {
        self.removed
    }

    /// Whether the element's own text is invisible.
    pub fn is_hidden(self) -> bool {
        self.removed || self.tiny || self.transparent_text || (self.white_text && !self.tinted)
    }

    /// The appearance of `tag` inside an element that has this one.
    pub fn child(mut self, tag: &StartTag<usize>) -> Appearance {
        static ZERO: LazyLock<Regex> = pattern!(r"^0(?:\.0+)?[a-z%]*$");
        static TINY: LazyLock<Regex> = pattern!(r"^[01](?:\.[0-9]+)?p[xt]$");
        static RELATIVE: LazyLock<Regex> = pattern!(r"(?:[0-9]em|%|inherit|unset)$");
        static FAR_OFF: LazyLock<Regex> = pattern!(r"^-[0-9]{3}");
        let attribute = |name: &str| {
            tag.attributes.get(name.as_bytes()).map(|value| String::from_utf8_lossy(value).to_ascii_lowercase())
        };
        self.removed |= tag.name.as_slice() == b"template"
            || attribute("hidden").is_some()
            || attribute("type").is_some_and(|kind| kind == "hidden");
        self.tinted |= attribute("class").is_some();

        let style = attribute("style").unwrap_or_default();
        let legacy = ["bgcolor", "background", "color"].map(|name| (name, attribute(name)));
        let legacy = legacy.iter().filter_map(|(name, value)| Some((*name, value.as_deref()?)));
        for (name, value) in legacy.chain(style.split(';').filter_map(|declaration| declaration.split_once(':'))) {
            let value = value.split('!').next().unwrap_or_default().trim();
            match (name.trim(), value) {
                (_, "inherit" | "")
                | ("background" | "background-color" | "background-image", "transparent" | "none") => {}
                ("display", "none") | ("visibility", "hidden" | "collapse") => self.removed = true,
                ("opacity" | "height" | "max-height" | "width" | "max-width", _) => {
                    self.removed |= ZERO.is_match(value)
                }
                ("left" | "top" | "text-indent", _) => self.removed |= FAR_OFF.is_match(value),
                ("font-size", _) => {
                    self.tiny = ZERO.is_match(value) || TINY.is_match(value) || (self.tiny && RELATIVE.is_match(value));
                }
                ("color", _) => (self.white_text, self.transparent_text) = (is_white(value), value == "transparent"),
                ("bgcolor" | "background" | "background-color" | "background-image", _) => {
                    self.tinted = !is_white(value)
                }
                _ => {}
            }
        }
        self
    }
}

/// White, or too near it to be read against it.
fn is_white(colour: &str) -> bool {
    static WHITE: LazyLock<Regex> =
        pattern!(r"^(?:white|#fff|#(?:f[0-9a-f]){3}|rgba?\((?:\s*2[45][0-9][\s,]*){3}1?\))$");
    WHITE.is_match(colour)
}
