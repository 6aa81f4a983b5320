//! Reads what Python's `repr` writes for dicts, lists, tuples, sets, strings and numbers.

use smol_str::SmolStr;

use crate::model::{Json, MAX_DEPTH};

/// The value that the whole of `text` spells. Numbers keep their digits, as strings.
pub fn parse_repr(text: &str) -> Option<Json> {
    let mut parser = ReprParser { rest: text };
    let value = parser.value(0)?;
    parser.rest.trim().is_empty().then_some(value)
}

/// `text` with the backslash escapes of Python and JSON undone. Any other escape stays as it is.
pub fn unescape(text: &str) -> String {
    let (mut plain, mut rest) = (String::with_capacity(text.len()), text);
    while let Some((head, escaped)) = rest.split_once('\\') {
        let mut parser = ReprParser { rest: escaped };
        let decoded = parser.escape();
        plain.push_str(head);
        plain.push(decoded.unwrap_or('\\'));
        rest = if decoded.is_some() { parser.rest } else { escaped };
    }
    plain + rest
}

struct ReprParser<'t> {
    rest: &'t str,
}

impl ReprParser<'_> {
    fn value(&mut self, depth: usize) -> Option<Json> {
        if depth > MAX_DEPTH {
            return None;
        }
        if let Some(quote) = ['\'', '"'].into_iter().find(|quote| self.eat(*quote)) {
            return self.string(quote).map(Json::String);
        }
        if let Some((_, close)) = [('{', '}'), ('[', ']'), ('(', ')')].into_iter().find(|(open, _)| self.eat(*open)) {
            return self.collection(close, depth + 1);
        }
        // Keep an object such as `<Color.RED: 1>` as one string.
        if self.eat('<') {
            let (object, rest) = self.rest.split_once('>').filter(|(object, _)| !object.contains(['\'', '"']))?;
            self.rest = rest;
            return Some(object.into());
        }
        let length =
            self.rest.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || b"._+-".contains(byte)).count();
        let (word, rest) = self.rest.split_at_checked(length)?;
        self.rest = rest;
        match word {
            "None" => Some(Json::Null),
            "True" | "False" => Some(Json::Bool(word == "True")),
            _ if word.parse::<f64>().is_ok() => Some(word.into()),
            // Read a call such as `Decimal('1.5')` or `datetime.date(2027, 1, 2)` as the collection of its arguments.
            _ if !word.is_empty() && self.eat('(') => self.collection(')', depth + 1),
            _ if word.contains('.') => Some(word.into()),
            _ => None,
        }
    }

    fn collection(&mut self, close: char, depth: usize) -> Option<Json> {
        let (mut items, mut fields) = (Vec::new(), Vec::new());
        while !self.eat(close) {
            if let Some(key) = self.keyword() {
                fields.push((key, self.value(depth)?));
            } else {
                let item = self.value(depth)?;
                if close == '}' && self.eat(':') {
                    fields.push((item.as_str()?.into(), self.value(depth)?));
                } else {
                    items.push(item);
                }
            }
            if !self.eat(',') && !self.rest.starts_with(close) {
                return None;
            }
        }
        match (items.is_empty(), fields.is_empty()) {
            (true, false) => Some(Json::Object(fields.into())),
            (true, true) if close == '}' => Some(Json::Object(fields.into())),
            (_, true) => Some(Json::Array(items.into())),
            (false, false) => {
                (close == ')').then(|| Json::Array(items.into_iter().chain([Json::Object(fields.into())]).collect()))
            }
        }
    }

    /// The `name=` of `Point(name=1)`.
    fn keyword(&mut self) -> Option<SmolStr> {
        let length = self.rest.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_').count();
        let (name, rest) = self.rest.split_at_checked(length)?;
        self.rest = rest.strip_prefix('=').filter(|_| length > 0)?;
        Some(name.into())
    }

    fn string(&mut self, quote: char) -> Option<SmolStr> {
        let mut text = String::new();
        loop {
            let (plain, rest) =
                self.rest.split_at_checked(memchr::memchr2(quote as u8, b'\\', self.rest.as_bytes())?)?;
            let mut chars = rest.chars();
            if chars.next()? == quote {
                self.rest = chars.as_str();
                return Some(if text.is_empty() { plain.into() } else { (text + plain).into() });
            }
            text.push_str(plain);
            self.rest = chars.as_str();
            text.push(self.escape()?);
        }
    }

    /// Reads what follows a backslash.
    fn escape(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let escape = chars.next()?;
        self.rest = chars.as_str();
        match escape {
            'n' => Some('\n'),
            'r' => Some('\r'),
            't' => Some('\t'),
            'x' => self.code_point(2),
            'u' => self.code_point(4),
            'U' => self.code_point(8),
            '\\' | '\'' | '"' => Some(escape),
            _ => None,
        }
    }

    fn code_point(&mut self, digits: usize) -> Option<char> {
        let (hex, rest) = self.rest.split_at_checked(digits)?;
        self.rest = rest;
        char::from_u32(u32::from_str_radix(hex, 16).ok()?)
    }

    fn eat(&mut self, wanted: char) -> bool {
        self.rest = self.rest.trim_ascii_start();
        self.rest.strip_prefix(wanted).map(|rest| self.rest = rest).is_some()
    }
}
