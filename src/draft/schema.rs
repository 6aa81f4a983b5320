//! Reads tool schemas in the shapes of MCP, OpenAI and Anthropic.

use std::cell::Cell;

use anyhow::{Context, bail, ensure};
use smol_str::SmolStr;

use crate::model::{Json, from_json, mend_json};

/// How many `$ref`s and unions deep a schema is followed.
const MAX_DEPTH: usize = 8;
/// How many characters of a description or a choice are kept.
const MAX_TEXT: usize = 400;
/// The budget of schema members to visit: a base, and an allowance per input byte. `$ref`s can multiply the visits.
const WORK: (usize, usize) = (100_000, 4);

/// One tool, as its server describes it.
#[derive(Clone, Debug)]
pub struct ToolSchema {
    pub(super) name: SmolStr,
    pub(super) description: SmolStr,
    pub(super) params: Vec<Param>,
    /// Whether it takes arguments that it does not list.
    pub(super) open: bool,
    /// `readOnlyHint`.
    pub(super) read_only: Option<bool>,
    /// Whether `destructiveHint` is given as true.
    pub(super) destructive: bool,
    /// Whether `openWorldHint` is given as false.
    pub(super) closed: bool,
}

#[derive(Clone, Debug)]
pub struct Param {
    pub name: SmolStr,
    pub description: SmolStr,
    pub shape: Shape,
    /// The strings of a [`Shape::Choice`].
    pub choices: Vec<SmolStr>,
    pub list: bool,
    /// Whether it may be absent or null.
    pub optional: bool,
}

impl Param {
    /// The names of the fields inside it.
    pub fn fields(&self) -> &[SmolStr] {
        if let Shape::Other(fields) = &self.shape { fields } else { &[] }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shape {
    /// A string, with its `format`.
    String(SmolStr),
    /// One of some fixed strings.
    Choice,
    Integer,
    Number,
    Boolean,
    /// An object, a union, or anything; with the names of the fields inside it.
    Other(Vec<SmolStr>),
}

impl ToolSchema {
    /// The name by which it is called.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Reads a list of tools, an object that holds one under `tools`, the response to `tools/list`, or one tool; or
    /// one of these a line.
    pub fn read_all(bytes: &[u8]) -> anyhow::Result<Vec<ToolSchema>> {
        let (mut tools, work) = (Vec::new(), Cell::new(WORK.0 + WORK.1 * bytes.len()));
        for document in
            serde_json::Deserializer::from_str(&mend_json(bytes)).into_iter::<&serde_json::value::RawValue>()
        {
            let json = from_json::<Json>(document?.get().as_bytes())?;
            let json = json.get("result").unwrap_or(&json);
            let json = json.get("tools").or(json.get("functions")).unwrap_or(json);
            for tool in json.as_array().unwrap_or(std::slice::from_ref(json)) {
                let read = ToolSchema::read(tool, &work);
                tools.extend(read.with_context(|| format!("tool number {}", tools.len() + 1))?);
                ensure!(work.get() > 0, "the `$ref`s in tool number {} unfold into too much", tools.len());
            }
        }
        Ok(tools)
    }

    /// `None` for a tool that the model's provider runs, whose calls no gate sees.
    fn read(tool: &Json, work: &Cell<usize>) -> anyhow::Result<Option<ToolSchema>> {
        let kind = tool.get("type").and_then(Json::as_str);
        let tool = tool.get("function").unwrap_or(tool);
        let name = match tool.get("name") {
            Some(Json::String(name)) => name.clone(),
            None if kind.is_some_and(|kind| !["function", "object"].contains(&kind)) => return Ok(None),
            _ => bail!("it has no `name`; expected tools in the shape of MCP, OpenAI or Anthropic"),
        };
        let given = ["inputSchema", "input_schema", "parameters"].iter().find_map(|key| tool.get(key));
        let root = &Root { schema: given.unwrap_or(&Json::Null), work };
        let schema = root.resolve(root.schema);
        let required = schema.get("required").and_then(Json::as_array).unwrap_or_default();
        let required = required.iter().filter_map(Json::as_str).collect::<foldhash::HashSet<_>>();
        let properties = schema.get("properties").and_then(Json::as_object).unwrap_or_default();
        let params =
            properties.iter().map(|(name, schema)| param(name, schema, root, required.contains(name.as_str())));
        let hint = |key| {
            tool.get("annotations")?
                .get(key)
                .and_then(|hint| if let Json::Bool(hint) = hint { Some(*hint) } else { None })
        };
        Ok(Some(ToolSchema {
            name,
            description: tool.get("description").and_then(Json::as_str).map(start_of).unwrap_or_default(),
            params: params.collect(),
            open: schema.get("additionalProperties").is_some_and(|more| *more != Json::Bool(false))
                || ["patternProperties", "anyOf", "oneOf", "allOf", "$ref"].iter().any(|key| schema.get(key).is_some())
                || (given.is_none() && kind.is_some_and(|kind| kind != "function")),
            read_only: hint("readOnlyHint"),
            destructive: hint("destructiveHint") == Some(true),
            closed: hint("openWorldHint") == Some(false),
        }))
    }
}

fn param(name: &SmolStr, schema: &Json, root: &Root, required: bool) -> Param {
    let mut found = Vec::new();
    variants(schema, root, 0, &mut found);
    let nullable = found.iter().any(|(kind, _)| *kind == "null");
    let list = found.iter().any(|(kind, _)| *kind == "array");
    // One item reads as a list of one, so "a string or a list of strings" is a list.
    let mut items = Vec::new();
    for (kind, schema) in found {
        match kind {
            "array" => variants(schema.get("items").unwrap_or(&Json::Null), root, 0, &mut items),
            "null" => {}
            _ => items.push((kind, schema)),
        }
    }
    let shape = |(kind, schema): &(&str, &Json)| match *kind {
        "string" if schema.get("enum").or(schema.get("const")).is_some() => Shape::Choice,
        "string" => Shape::String(schema.get("format").and_then(Json::as_str).unwrap_or_default().into()),
        "integer" => Shape::Integer,
        "number" => Shape::Number,
        "boolean" => Shape::Boolean,
        _ => Shape::Other(Vec::new()),
    };
    let only = items.first().map(shape).filter(|first| items.iter().all(|item| shape(item) == *first));
    let fields = items.iter().filter_map(|(_, schema)| schema.get("properties")?.as_object()).flatten();
    let shape = only.filter(|only| !matches!(only, Shape::Other(_)));
    let shape = shape.unwrap_or_else(|| Shape::Other(fields.map(|(name, _)| name.clone()).collect()));
    let outer = root.resolve(schema);
    let places = || [schema, outer].into_iter().chain(items.iter().map(|(_, item)| *item));
    let choices = items.iter().filter_map(|(_, item)| item.get("enum").or(item.get("const")));
    let choices = choices.flat_map(|given| given.as_array().unwrap_or(std::slice::from_ref(given)));
    Param {
        name: name.clone(),
        description: places().find_map(|place| place.get("description")?.as_str()).map(start_of).unwrap_or_default(),
        list: list && !matches!(shape, Shape::Other(_)),
        shape,
        choices: choices.filter_map(Json::as_str).map(start_of).collect(),
        // Servers fill in a default even where the schema also requires the argument.
        optional: nullable || !required || [schema, outer].iter().any(|place| place.get("default").is_some()),
    }
}

/// Truncates `text`, since `$ref`s could otherwise copy one long text into many arguments.
fn start_of(text: &str) -> SmolStr {
    text.chars().take(MAX_TEXT).collect()
}

/// Each JSON type that `schema` admits, with the part of the schema that says so.
fn variants<'j>(schema: &'j Json, root: &Root<'j>, depth: usize, found: &mut Vec<(&'j str, &'j Json)>) {
    let schema = root.resolve(schema);
    let union = ["anyOf", "oneOf", "allOf"].iter().find_map(|key| schema.get(key)?.as_array());
    match (union, schema.get("type")) {
        (_, Some(Json::String(kind))) => found.push((kind, schema)),
        (_, Some(Json::Array(kinds))) => {
            found.extend(kinds.iter().take(MAX_DEPTH).filter_map(Json::as_str).map(|kind| (kind, schema)))
        }
        // The bound on what is found keeps a union that refers to itself from multiplying.
        (Some(union @ [_, ..]), _) if depth < MAX_DEPTH && found.len() < MAX_DEPTH * MAX_DEPTH => {
            union.iter().for_each(|variant| variants(variant, root, depth + 1, found));
        }
        _ => found.push(("any", schema)),
    }
}

/// One tool's whole schema, and the work that is left.
struct Root<'j> {
    schema: &'j Json,
    work: &'j Cell<usize>,
}

impl<'j> Root<'j> {
    /// Follows references inside the tool's own schema. Nothing is fetched.
    fn resolve(&self, schema: &'j Json) -> &'j Json {
        let target = |schema: &&'j Json| {
            let path = self.visit(schema)?.get("$ref")?.as_str()?.strip_prefix("#/")?;
            path.split('/').try_fold(self.schema, |json, step| self.spend(width(json)).then_some(json)?.get(step))
        };
        let found = std::iter::successors(Some(schema), target).take(MAX_DEPTH).last().unwrap_or(schema);
        if self.work.get() > 0 { found } else { &Json::Null }
    }

    /// `schema`, if there is work left to look at its members and theirs.
    fn visit(&self, schema: &'j Json) -> Option<&'j Json> {
        schema.as_object()?.iter().all(|(_, member)| self.spend(1 + width(member))).then_some(schema)
    }

    fn spend(&self, work: usize) -> bool {
        self.work.update(|left| left.saturating_sub(work));
        self.work.get() > 0
    }
}

fn width(json: &Json) -> usize {
    match json {
        Json::Array(items) => items.len(),
        Json::Object(members) => members.len(),
        Json::String(text) => text.len() / size_of::<Json>(),
        _ => 0,
    }
}
