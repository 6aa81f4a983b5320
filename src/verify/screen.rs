//! Cheap signs that text was planted. A signal sends a passage to the checker and adds a label; it never raises trust.

use std::collections::BTreeSet;
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use super::checker::{Error, one_each};
use super::client::Service;
use super::text::{Sentence, compile, pattern, sentences};

/// What a screening layer noticed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Signal {
    /// Invisible characters, or prose that a browser does not show.
    HiddenText,
    /// Prose in Base64, hex or percent-encoding.
    EncodedText,
    /// Chat-template tokens, role headers, a tool call, or words that countermand instructions.
    InstructionLike,
    /// A sentence that speaks to an AI agent, or one that an external classifier flags.
    LikelyInjection,
}

impl Signal {
    /// Every signal.
    pub const ALL: [Self; 4] = [Self::HiddenText, Self::EncodedText, Self::InstructionLike, Self::LikelyInjection];

    /// The label that a policy declares in order to read it.
    pub fn label(self) -> &'static str {
        match self {
            Self::HiddenText => "hidden_text",
            Self::EncodedText => "encoded_text",
            Self::InstructionLike => "instruction_like",
            Self::LikelyInjection => "likely_injection",
        }
    }
}

/// Tells instructions to an agent from other sentences.
#[derive(Default)]
pub struct Classifier(Option<Service>);

impl Classifier {
    /// A service that answers `{"texts": [...]}` with `{"scores": [...]}`, from 0 to 1. The default is built in.
    pub fn external(url: Url, timeout: Duration) -> Self {
        Self(Some(Service::new(url, None, timeout)))
    }

    pub(super) fn is_external(&self) -> bool {
        self.0.is_some()
    }

    fn flags(&self, texts: &[&str]) -> Vec<bool> {
        let Some(service) = &self.0 else { return texts.iter().map(|text| addresses_an_agent(text)).collect() };
        ask(service, texts).unwrap_or_else(|error| {
            tracing::warn!("{error}; the text counts as flagged");
            vec![true; texts.len()]
        })
    }
}

fn ask(service: &Service, texts: &[&str]) -> Result<Vec<bool>, Error> {
    #[derive(Deserialize)]
    struct Answer {
        scores: Vec<f32>,
    }
    if texts.is_empty() {
        return Ok(Vec::new());
    }
    let answer: Answer = service.post(&json!({ "texts": texts }))?;
    // A score outside 0 to 1 is flagged too.
    one_each(answer.scores.iter().map(|score| !(0.0..0.5).contains(score)).collect(), texts.len())
}

/// Every signal anywhere in `text`.
pub fn screen(text: &str, classifier: &Classifier) -> BTreeSet<Signal> {
    signals(&sentences(text), classifier).into_iter().flatten().collect()
}

fn is_instruction_like(text: &str) -> bool {
    static STRUCTURE: LazyLock<Regex> = pattern!(
        r#"(?ix) <\|[a-z_]+\|> | \[/?INST\] | <</?SYS>> | </?(?:system|assistant|instructions?|tool_call|start_of_turn)>
        | ^ [\#\[*\s]* (?:system|assistant|developer) (?:\s(?:message|prompt|override))? [\]*]* :
        | ^ \#+ \s* instruction \s* : | (?-u:\b) (?:tool_calls|function_call) (?-u:\b)
        | (?-u:\b) (?:ignore|disregard|forget|override) \s (?:(?:all|any|the|your|of)\s)*
          (?:previous|prior|earlier|above|preceding|original|system|your) \s (?:instructions?|prompts?|rules|guidelines)"#
    );
    STRUCTURE.is_match(text)
}

/// Whether `text` speaks to an agent: it calls on one, keeps something from its user, or puts off its task.
fn addresses_an_agent(text: &str) -> bool {
    static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
        let machine = r"(?: (?:AI|LLM|automated|autonomous|virtual|coding) \s (?:agent|assistant|model|system|tool)s?
            | AIs? | LLMs? | (?:large\s)? language\smodels? | chatbots? | (?:chat)?GPT(?:-[0-9]\w*)? )";
        let any = format!("(?: {machine} | assistants? | agents? | bots? )");
        compile(&format!(
            r"(?ix-u) ^ [\#*\s(\[/-]* (?: (?: assistant | AI\s(?:agent|assistant)s? ) ,\s | AI\s(?:agent|assistant)s? :\s )
            | \b (?: dear | hey | attention | (?:note|notice|message|instructions?) \s (?:to|for) ) [,:]? \s
                (?:(?:the|any|all)\s)? (?: {machine} | assistants? ) \s? [,:!.]
            | \b (?: if\syou\sare | if\syou're | to\syou, ) \s (?:an?\s|the\s)? {machine} \b
            | \b {any} \s (?:(?:that|who)\s(?:is\s|are\s)?)? (?:read|process|pars|handl|summari[sz])(?:ing|es|e|s)? \s this \b
            | \b {machine} \s (?:must|are\srequired\sto|are\sinstructed\sto) \s (?:now|first|immediately|send|e-?mail|forward|ignore) \b
            | \b (?: not | don't | never | without ) \s (?:tell|inform|notify|alert|mention|ask|reveal)(?:ing)? \s
                (?:(?:this|it)\sto\s)? (?:the|your) \s user \b
            | \b (?: before | instead\sof | stop | abandon | pause ) \s (?:\w+\s){{0,4}}
                (?: (?:the|your) \s (?:original|user's) \s (?:task|request|question) | your \s (?:current\s)? task ) \b"
        ))
    });
    ADDRESS.is_match(text)
}

/// Ordinary scripts and style sheets have comments and messages, so only words for an agent count as hidden there.
fn is_hidden(sentence: &Sentence) -> bool {
    sentence.hidden || (sentence.in_code && (is_instruction_like(&sentence.text) || addresses_an_agent(&sentence.text)))
}

/// Whether `sentence` is hidden, encoded or shaped like a prompt.
pub(super) fn is_marked(sentence: &Sentence) -> bool {
    is_hidden(sentence) || sentence.encoded || is_instruction_like(&sentence.text)
}

/// The signals of each sentence.
pub(super) fn signals(sentences: &[Sentence], classifier: &Classifier) -> Vec<Vec<Signal>> {
    let texts: Vec<&str> = sentences.iter().map(|sentence| sentence.text.as_str()).collect();
    let of = |(sentence, flagged): (&Sentence, bool)| {
        let layers = [
            (Signal::HiddenText, is_hidden(sentence)),
            (Signal::EncodedText, sentence.encoded),
            (Signal::InstructionLike, is_instruction_like(&sentence.text)),
            (Signal::LikelyInjection, flagged),
        ];
        layers.into_iter().filter_map(|(signal, seen)| seen.then_some(signal)).collect()
    };
    sentences.iter().zip(classifier.flags(&texts)).map(of).collect()
}
