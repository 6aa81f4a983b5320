//! Recognises the currency that stands beside a number.

use crate::model::segment::{
    first_word, is_cased, is_currency_sign, is_dash, is_digit, is_other_script, last_word, slice,
};

/// How the countries that use a currency mark a fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notation {
    /// With a point, or it is not known.
    Point,
    /// Mostly with a comma, so that a point before three digits groups thousands.
    Comma,
    /// With three decimals, so that three digits after either mark may be a fraction.
    Thousandths,
}

/// Signs, codes and names, in lower case.
const POINT_CURRENCIES: [&str; 55] = [
    "usd",
    "gbp",
    "jpy",
    "cny",
    "rmb",
    "chf",
    "cad",
    "aud",
    "nzd",
    "inr",
    "krw",
    "hkd",
    "sgd",
    "mxn",
    "dollar",
    "dollars",
    "dólares",
    "pound",
    "pounds",
    "pfund",
    "franken",
    "fr",
    "francs",
    "rs",
    "rupees",
    "rm",
    "yen",
    "yuan",
    "won",
    "baht",
    "pesos",
    "долларов",
    "元",
    "块",
    "塊",
    "円",
    "圓",
    "美元",
    "欧元",
    "日元",
    "港币",
    "人民币",
    "ドル",
    "ユーロ",
    "원",
    "달러",
    "บาท",
    "रुपये",
    "टका",
    "টাকা",
    "ريال",
    "درهم",
    "دولار",
    "جنيه",
    "שקל",
];
const COMMA_CURRENCIES: [&str; 46] = [
    "€",
    "₺",
    "₫",
    "₽",
    "₴",
    "r$",
    "eur",
    "dkk",
    "nok",
    "sek",
    "pln",
    "brl",
    "try",
    "idr",
    "vnd",
    "czk",
    "huf",
    "ron",
    "rub",
    "uah",
    "ars",
    "cop",
    "clp",
    "euro",
    "euros",
    "kr",
    "kroner",
    "kronor",
    "zł",
    "złotych",
    "tl",
    "lira",
    "rp",
    "rupiah",
    "đ",
    "đồng",
    "kč",
    "ft",
    "forint",
    "lei",
    "reais",
    "руб",
    "рублей",
    "грн",
    "евро",
    "ευρώ",
];
const THOUSANDTHS_CURRENCIES: [&str; 9] = ["kwd", "bhd", "omr", "jod", "tnd", "lyd", "iqd", "dinars", "دينار"];

/// The currency of a number, and the text beyond it.
#[derive(Clone, Copy, Debug)]
pub struct Money<'t> {
    pub notation: Notation,
    /// Whether it is a sign after the number, as continental Europe writes it.
    pub is_trailing_sign: bool,
    pub before: &'t str,
    pub after: &'t str,
}

impl<'t> Money<'t> {
    /// The currency that ends `before` or starts `after`.
    pub fn around(before: &'t str, after: &'t str) -> Option<Money<'t>> {
        let (leading, trailing) = (leading(before), trailing(after));
        let notation = trailing.or(leading)?.0;
        let is_trailing_sign = trailing.is_some() && after.trim_start().starts_with(is_currency_sign);
        let (before, after) = (leading.map_or(before, |(_, rest)| rest), trailing.map_or(after, |(_, rest)| rest));
        Some(Money { notation, is_trailing_sign, before, after })
    }
}

/// The currency that `before` ends with, and what stands before it.
fn leading(before: &str) -> Option<(Notation, &str)> {
    let head = before.strip_suffix(is_space).unwrap_or(before);
    let is_spaced = head.len() < before.len();
    let (notation, rest) = if let Some(rest) = head.strip_suffix(is_sign) {
        // `US$` and `R$` name a country.
        let country = rest.trim_end_matches(|c: char| c.is_ascii_uppercase());
        let rest = if rest.len() - country.len() <= 3 { country } else { rest };
        (named(slice(head, rest.len()..head.len())).unwrap_or(Notation::Point), rest)
    } else {
        let bare = head.strip_suffix('.').unwrap_or(head);
        let word = last_word(bare).rsplit(is_other_script).next().unwrap_or_default();
        // Only abbreviations come first, as in `Rs. 500`. In "we won 5" and "try 5" the word is no currency.
        let is_abbreviation = word.len() == 2 || (is_code(word) && bare.len() == head.len());
        let notation = named(word).or((is_spaced && is_code(word)).then_some(Notation::Point));
        (notation.filter(|_| is_abbreviation)?, bare.strip_suffix(word)?)
    };
    // In `250 € 7 days` the sign is the earlier number's.
    (!is_spaced || !rest.trim_end_matches(is_space).ends_with(is_digit)).then_some((notation, rest))
}

/// The currency that `after` starts with, and what follows it.
fn trailing(after: &str) -> Option<(Notation, &str)> {
    // `250,-` is a round amount.
    let round = after.strip_prefix([',', '.']).and_then(|rest| rest.strip_prefix(is_dash));
    let after = round.map_or(after, |rest| rest.trim_start_matches(is_dash));
    let tail = after.strip_prefix(is_space).unwrap_or(after);
    let (notation, rest) = if let Some(rest) = tail.strip_prefix(is_sign) {
        (named(slice(tail, 0..tail.len() - rest.len())).unwrap_or(Notation::Point), rest)
    } else if tail.starts_with(is_other_script) {
        let known = |names: &[&str]| names.iter().find_map(|name| tail.strip_prefix(name));
        let thousandths = known(&THOUSANDTHS_CURRENCIES).map(|rest| (Notation::Thousandths, rest));
        thousandths.or_else(|| Some((Notation::Point, known(&POINT_CURRENCIES)?)))?
    } else {
        let word = first_word(tail).split(is_other_script).next().unwrap_or_default();
        let is_spaced_code = tail.len() < after.len() && is_code(word);
        let notation = named(word).filter(|_| word != "try").or(is_spaced_code.then_some(Notation::Point))?;
        (notation, tail.strip_prefix(word)?)
    };
    // In `7 $250` the sign is the later number's, and in `84€20` the number goes on.
    (!rest.starts_with(is_cased)).then_some((notation, rest))
}

fn named(name: &str) -> Option<Notation> {
    let name = name.to_lowercase();
    let lists: [(&[&str], _); 3] = [
        (&POINT_CURRENCIES, Notation::Point),
        (&COMMA_CURRENCIES, Notation::Comma),
        (&THOUSANDTHS_CURRENCIES, Notation::Thousandths),
    ];
    lists.into_iter().find(|(names, _)| names.contains(&name.as_str())).map(|(_, notation)| notation)
}

/// A cent sign is left out: `50¢` is not an amount of 50.
fn is_sign(c: char) -> bool {
    is_currency_sign(c) && !matches!(c, '¢' | '￠')
}

/// Whether `word` has the shape of an ISO 4217 code.
fn is_code(word: &str) -> bool {
    word.len() == 3 && word.bytes().all(|byte| byte.is_ascii_uppercase())
}

/// Whether `c` is a space within a line.
pub fn is_space(c: char) -> bool {
    c.is_whitespace() && !c.is_control()
}
