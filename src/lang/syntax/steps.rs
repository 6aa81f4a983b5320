//! Reads `test` blocks.

use smol_str::SmolStr;

use super::AstBuilder;
use super::ast::{Mentions, Name};
use super::declarations::verdict;
use super::tree::{Kind, Node};
use crate::lang::{Approving, Diagnostic, Person, Test, TestStep};
use crate::model::{Json, Trust, from_json};
use crate::value::{Type, Value};

impl AstBuilder<'_> {
    pub(super) fn test(&mut self, node: Node<'_>, mentions: &mut Mentions) -> Option<Test> {
        let title = self.name(node.nth(1)?)?;
        let steps = self.each(node.child(Kind::test_body)?.all(Kind::step), |reader, step| {
            Some((reader.step(step.nth(0)?, mentions)?, step.span()))
        })?;
        let name = title.text.to_string();
        // Add the title only after the steps have parsed: `titles` and `tests` are paired by index.
        mentions.titles.push(title);
        Some(Test { name, steps, span: node.span() })
    }

    fn step(&mut self, node: Node<'_>, mentions: &mut Mentions) -> Option<TestStep> {
        Some(match node.kind() {
            Kind::approve => TestStep::Approve(Approving {
                by: self.once(node.all(Kind::person), |reader, person| {
                    let (name, roles) = (reader.string(person.nth(1)?)?, reader.roles(person)?);
                    Some(Person { name: Some(name), roles, passkey: person.has(Kind::k_passkey) })
                })?,
                lasting: node.has(Kind::k_lasting),
                refused: node.has(Kind::k_refused),
            }),
            Kind::k_reject => TestStep::Reject,
            Kind::wait => TestStep::Wait(self.seconds(node.nth(1)?)?),
            Kind::set_time => TestStep::Now(self.time(node.nth(1)?)?),
            Kind::conversation => TestStep::Conversation { child: node.has(Kind::k_child) },
            Kind::set_scope => TestStep::Scope(self.json(node.nth(1)?)?),
            Kind::said => {
                let text = self.string(node.nth(1)?)?.into();
                match node.nth(0)?.kind() {
                    Kind::k_user => TestStep::User(text),
                    Kind::k_system => TestStep::System(text),
                    Kind::k_quoted => TestStep::Quoted(text),
                    Kind::k_summary => TestStep::Summary(text),
                    Kind::k_doubt => TestStep::Doubt(text),
                    _ => TestStep::Refute(text),
                }
            }
            Kind::principal => TestStep::Principal {
                id: self.string(node.nth(1)?)?,
                tenant: self.once(node.all(Kind::string).skip(1), Self::string)?,
                roles: self.roles(node)?,
                attributes: self.once(node.all(Kind::object), Self::json)?,
            },
            Kind::context => {
                let level = node.nth(1)?.text();
                TestStep::Context {
                    trust: Trust::ALL.into_iter().find(|trust| trust.as_str() == level)?,
                    labels: self.mention(node.child(Kind::with), &mut mentions.labels)?,
                }
            }
            Kind::earlier => {
                let tool = self.name(node.child(Kind::name)?)?;
                mentions.tools.push(tool.clone());
                TestStep::Earlier {
                    times: self.once(node.all(Kind::number), Self::count)?.unwrap_or(1).into(),
                    tool: tool.text,
                    args: self.json(node.child(Kind::arguments)?)?,
                    resource: self.once(node.all(Kind::object), Self::json)?,
                }
            }
            Kind::result => {
                let tool = self.name(node.nth(1)?)?;
                mentions.results.push(tool.clone());
                TestStep::Result { tool: tool.text, args: self.json(node.nth(2)?)?, content: self.json(node.nth(4)?)? }
            }
            _ => {
                let expected = node.child(Kind::expected)?;
                TestStep::Call {
                    tool: self.name(node.nth(1)?)?.text,
                    args: self.json(node.nth(2)?)?,
                    resource: self.once(node.all(Kind::object), Self::json)?,
                    verdict: verdict(expected),
                    rules: self.each(
                        expected.all(Kind::rule_names).flat_map(|list| list.all(Kind::path)),
                        |reader, path| {
                            let parts: Vec<SmolStr> = reader.names(path)?.into_iter().map(|name| name.text).collect();
                            let text = SmolStr::from(parts.join("."));
                            mentions.rules.push(Name { text: text.clone(), span: path.span() });
                            Some(text)
                        },
                    )?,
                }
            }
        })
    }

    fn time(&mut self, node: Node<'_>) -> Option<i64> {
        match Type::Time.parse(&self.string(node)?) {
            Ok(Value::Time(time)) if time.as_second() >= 0 => Some(time.as_millisecond()),
            _ => {
                let error = Diagnostic::error("invalid_value", node.span(), "this is not a time since 1970");
                self.report.fail(error.hint("write it like \"2030-01-07T09:00:00+01:00\""))
            }
        }
    }

    fn roles(&mut self, node: Node<'_>) -> Option<Vec<SmolStr>> {
        self.each(node.all(Kind::strings).flat_map(|list| list.all(Kind::string)), Self::string)
    }

    fn mention(&mut self, list: Option<Node<'_>>, mentioned: &mut Vec<Name>) -> Option<Vec<SmolStr>> {
        let names = self.once(list.into_iter(), Self::names)?.unwrap_or_default();
        let texts = names.iter().map(|name| name.text.clone()).collect();
        mentioned.extend(names);
        Some(texts)
    }

    pub(super) fn json(&mut self, node: Node<'_>) -> Option<Json> {
        match node.kind() {
            Kind::json => self.json(node.nth(0)?),
            Kind::string => self.string(node).map(Json::String),
            Kind::array => self.each(node.all(Kind::json), Self::json).map(|items| Json::Array(items.into())),
            Kind::object | Kind::arguments => {
                let members = self.each(node.all(Kind::member), |reader, member| {
                    Some((reader.name(member.nth(0)?)?.text, reader.json(member.nth(2)?)?))
                });
                members.map(|members| Json::Object(members.into()))
            }
            _ => from_json(node.text().as_bytes()).ok().or_else(|| {
                let error = Diagnostic::error("invalid_value", node.span(), "JSON has no such number");
                self.report.fail(error.hint("drop any leading zero, or write it as a string"))
            }),
        }
    }
}
