//! A request, read against its tool's declaration.

use smallvec::SmallVec;

use super::Refusal;
use crate::lang::{Control, Program, Tool};
use crate::model::{Json, Principal, Request};
use crate::value::{Record, Type, Value, links};

/// A well-typed call: evaluating it cannot fail.
#[derive(Clone, Debug)]
pub struct Call<'p> {
    /// The policy that it was read against.
    pub program: &'p Program,
    /// Its tool.
    pub tool: &'p Tool,
    /// One value for each declared argument.
    pub args: Vec<Value>,
    /// One value for each declared field of `resource`.
    pub resource: Vec<Value>,
    /// The links in its text, if a rule reads them.
    pub links: Vec<Value>,
    pub(super) principal_id: Value,
    pub(super) tenant: Value,
    pub(super) roles: Value,
    /// One value for each declared attribute of the principal, if any is read.
    pub(super) attributes: Vec<Value>,
    controls: Controls,
}

/// The values of a call's controls.
#[derive(Clone, Debug, Default)]
struct Controls {
    /// Destinations first.
    values: SmallVec<[Value; 1]>,
    /// For each, its position in [`Tool::controls`].
    owners: SmallVec<[usize; 2]>,
    destinations: usize,
}

impl<'p> Call<'p> {
    /// Checks `request` against the policy's declarations.
    #[inline]
    pub fn read(program: &'p Program, request: &Request) -> Result<Call<'p>, Refusal> {
        let tool = program
            .tool(&request.tool)
            .ok_or_else(|| Refusal::deny("undeclared_tool", "The policy does not declare this tool."))?;
        Call::new(program, tool, &request.principal, &request.args, Some(request))
    }

    /// Checks the arguments alone, which is all that a `returns` clause reads.
    pub fn of(program: &'p Program, tool: &'p Tool, principal: &Principal, args: &Json) -> Result<Call<'p>, Refusal> {
        Call::new(program, tool, principal, args, None)
    }

    /// Runs every check before building the `Call`, so that it is built in place: moving it costs as much as a rule.
    #[inline(always)]
    fn new(
        program: &'p Program,
        tool: &'p Tool,
        principal: &Principal,
        args: &Json,
        request: Option<&Request>,
    ) -> Result<Call<'p>, Refusal> {
        let typed = read(&tool.args, args, "invalid_arguments", "args")?;
        let mut controls = Controls::default();
        controls.gather(tool, &typed, true)?;
        controls.destinations = controls.values.len();
        controls.gather(tool, &typed, false)?;
        let resource = match request.zip(tool.resource.as_ref()) {
            Some((request, record)) => {
                read(record, request.resource.as_ref().unwrap_or(&Json::Null), "invalid_resource", "resource")?
            }
            None => Vec::new(),
        };
        let mut attributes = Vec::new();
        if request.is_some() && (tool.reads_attributes || tool.peeks) {
            let given = principal.attributes.as_deref().unwrap_or(&Json::Null);
            let read = read(&program.attributes, given, "invalid_context", "principal.attributes");
            attributes = if tool.reads_attributes { read? } else { read.unwrap_or_default() };
        }
        Ok(Call {
            program,
            tool,
            args: typed,
            resource,
            links: if tool.reads_links { links_in(&tool.args, args) } else { Vec::new() },
            principal_id: Value::Text(principal.id.clone()),
            tenant: Value::Text(principal.tenant.clone()),
            roles: Value::List(principal.roles.iter().cloned().map(Value::Text).collect()),
            attributes,
            controls,
        })
    }

    /// Every value of every control.
    pub fn controls(&self) -> &[Value] {
        &self.controls.values
    }

    /// The controls that say where data goes.
    pub fn destinations(&self) -> &[Value] {
        self.controls.values.get(..self.controls.destinations).unwrap_or_default()
    }

    /// Each value of [`Call::controls`] with its declaration.
    pub fn declared_controls(&self) -> impl Iterator<Item = (&'p Control, &Value)> {
        self.controls.owners.iter().filter_map(|owner| self.tool.controls.get(*owner)).zip(&self.controls.values)
    }
}

impl Controls {
    fn gather(&mut self, tool: &Tool, args: &[Value], destinations: bool) -> Result<(), Refusal> {
        for (owner, control) in
            tool.controls.iter().enumerate().filter(|(_, control)| control.destination == destinations)
        {
            let Some((&first, rest)) = control.path.split_first() else { continue };
            let before = self.values.len();
            if let Some(value) = args.get(first) {
                descend(value, rest, &mut self.values);
            }
            if destinations && !tool.args.fields.get(first).is_some_and(|field| field.optional) {
                let found = self.values.get(before..).unwrap_or_default();
                let blank = |value: &Value| matches!(value, Value::Text(text) if text.trim().is_empty());
                if found.iter().all(blank) {
                    let reason = format!("`args.{}` says where the data goes, and is empty.", control.name);
                    return Err(Refusal::deny("invalid_arguments", reason));
                }
            }
            self.owners.resize(self.values.len(), owner);
        }
        Ok(())
    }
}

/// Checks a conversation's scope for a call to `tool`, and gives the fields if the tool's rules read them.
pub fn read_scope(program: &Program, tool: &Tool, scope: Option<&Json>) -> Result<Vec<Value>, Refusal> {
    let named = |name: &Json| name.as_str() == Some(&tool.name);
    let listed = match scope.and_then(|scope| scope.get("tools")) {
        None | Some(Json::Null) => true,
        Some(Json::Array(names)) => names.iter().any(named),
        Some(name) => named(name),
    };
    if !listed {
        return Err(Refusal::deny("out_of_scope", "This task's scope does not include this tool."));
    }
    if !tool.reads_scope && !tool.peeks {
        return Ok(Vec::new());
    }
    let fields = read(&program.scope, scope.unwrap_or(&Json::Null), "invalid_scope", "scope");
    if tool.reads_scope { fields } else { Ok(fields.unwrap_or_default()) }
}

#[inline]
fn read(record: &Record, json: &Json, rule: &'static str, what: &str) -> Result<Vec<Value>, Refusal> {
    let values = record.read(json).map_err(|error| Refusal::deny(rule, format!("In `{what}`: {error}")))?;
    // `Record::read` misses duplicates among undeclared keys and inside `json` values, so check the whole value.
    if json.duplicate_key().is_some() {
        return Err(Refusal::deny(rule, format!("In `{what}`: a duplicate JSON key, which tools read differently")));
    }
    Ok(values)
}

fn descend(value: &Value, path: &[usize], found: &mut SmallVec<[Value; 1]>) {
    match (value, path.split_first()) {
        (Value::Absent, _) => {}
        (Value::List(items), _) => items.iter().for_each(|item| descend(item, path, found)),
        (Value::Record(fields), Some((&next, rest))) => {
            fields.get(next).into_iter().for_each(|field| descend(field, rest, found));
        }
        _ => found.push(value.clone()),
    }
}

/// Finds the links in a call. It reads the raw JSON, because undeclared arguments (`..`) have no typed value.
fn links_in(declared: &Record, args: &Json) -> Vec<Value> {
    fn walk(ty: Option<&Type>, json: &Json, found: &mut Vec<Value>) {
        match (ty, json) {
            (Some(Type::Record(record)), Json::Object(_)) => fields(record, json, found),
            (Some(Type::List(item)), Json::Array(items)) => items.iter().for_each(|json| walk(Some(item), json, found)),
            (Some(Type::List(item)), _) => walk(Some(item), json, found),
            (None | Some(Type::Text | Type::Json | Type::Record(_)), _) => {
                json.for_each_text(&mut |text| found.extend(links(text)));
            }
            _ => {}
        }
    }
    fn fields(record: &Record, json: &Json, found: &mut Vec<Value>) {
        for (name, json) in json.as_object().unwrap_or_default() {
            walk(record.fields.iter().find(|field| field.name == *name).map(|field| &field.ty), json, found);
        }
    }
    let mut found = Vec::new();
    fields(declared, args, &mut found);
    found
}
