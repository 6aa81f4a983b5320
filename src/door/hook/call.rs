//! A Claude Code tool call as the gate sees it: the declaration that it falls under, its arguments and its `resource`.

use std::path::Path;

use anyhow::Context;
use smol_str::{SmolStr, format_smolstr};

use super::disclosure::ReadTool;
use super::input::Input;
use super::{Environment, Setup};
use crate::effects::{self, Access, Files, Places, alternatives, object};
use crate::lang::{Program, Tool};
use crate::model::{Event, Json, Principal, Request};
use crate::permit::{digest, sha256_hex};
use crate::value::{Record, Type};

/// Claude Code's file tools: the name, the argument that holds the path, and what is done to it.
const FILE_TOOLS: [(&str, &str, Access); 9] = [
    ("Read", "file_path", Access::Read),
    ("NotebookRead", "notebook_path", Access::Read),
    ("Grep", "path", Access::Read),
    ("Glob", "path", Access::List),
    ("LS", "path", Access::List),
    ("Write", "file_path", Access::Write),
    ("Edit", "file_path", Access::Write),
    ("MultiEdit", "file_path", Access::Write),
    ("NotebookEdit", "notebook_path", Access::Write),
];

/// The request that the call in `event` makes of the gate, outside any session. It looks at the disk, and changes nothing.
pub fn read_call(event: &[u8], program: &Program, setup: &Setup, environment: &Environment) -> anyhow::Result<Request> {
    let input = Input::read(event)?;
    let call = Call::new(program, setup, environment, &input, None)?;
    Ok(Request { resource: call.resource(), ..call.request(setup.principal.clone(), input.tool_use_id.as_deref()) })
}

pub struct Call<'a> {
    name: SmolStr,
    declared: Option<&'a Tool>,
    /// As the agent wrote them.
    args: Json,
    places: Places,
}

impl<'a> Call<'a> {
    /// `began` is the folder that the session began in.
    pub fn new(
        program: &'a Program,
        setup: &Setup,
        environment: &Environment,
        input: &Input,
        began: Option<&Path>,
    ) -> anyhow::Result<Call<'a>> {
        let cwd = input.cwd.as_deref();
        let workspace = environment.project.as_deref().or(began).or(cwd).context("the event has no `cwd`")?;
        let places = environment.places(setup, workspace, cwd)?;
        let (name, args) = input.call()?;
        let prefixes = name.rmatch_indices("__").filter_map(|(at, _)| name.get(..at + 2)).chain([""]);
        let mut families = prefixes.filter_map(|prefix| program.tool(&format!("{prefix}*")));
        Ok(Call { name: name.clone(), declared: program.tool(name).or_else(|| families.next()), args, places })
    }

    /// The request, without its `resource`. A family such as `mcp__*` gets the tool's name and its whole input.
    pub fn request(&self, principal: Principal, tool_use_id: Option<&str>) -> Request {
        let mut args = self.args.clone();
        if let (Some((_, key, _)), Json::Object(fields)) = (self.file_tool(), &mut args) {
            for (_, value) in fields.iter_mut().filter(|(name, _)| name == key) {
                let given = value.as_str().filter(|path| !path.trim().is_empty());
                if let Some(real) = given.and_then(|path| self.places.real(path)) {
                    *value = real.to_string_lossy().as_ref().into();
                }
            }
        }
        let mut request = match self.declared.filter(|tool| tool.name.ends_with('*')) {
            Some(family) => {
                let args = object([("tool", self.name.as_str().into()), ("input", args)]);
                Request::new(principal, family.name.clone(), args)
            }
            None => Request::new(principal, self.name.clone(), args),
        };
        // Another hook may change a call under the same id, and the changed call is not the one that was decided.
        let version = sha256_hex(format!("{} {}", digest_of(&request), self.args).as_bytes());
        request.call_id =
            tool_use_id.map(|id| format_smolstr!("{id:.48}/{version:.32}", id = id.escape_default().to_string()));
        request
    }

    /// What the call touches, as far as the tool's declaration asks.
    pub fn resource(&self) -> Option<Json> {
        let declared = self.declared?.resource.as_ref()?;
        let (files, mut facts) = self.analyze();
        facts.extend(files.into_facts());
        facts.push(("workspace", self.places.workspace.to_string_lossy().as_ref().into()));
        Some(declared_part(declared, object(facts)))
    }

    /// What a command or a search has shown of labelled files, as results of `Read`.
    pub fn disclosed(&self, program: &Program, principal: &Principal, output: &Json) -> Vec<Event> {
        let reader = ReadTool::of(program, principal).filter(|_| self.is_shell() || self.name == "Grep");
        reader.map(|reader| reader.results(&self.analyze().0, output)).unwrap_or_default()
    }

    /// Its files, and the other fields of a command's `resource`.
    fn analyze(&self) -> (Files<'_>, Vec<(&'static str, Json)>) {
        let (mut files, mut facts) = (Files::new(&self.places), Vec::new());
        let text = |key| self.args.get(key).and_then(Json::as_str);
        let cwd = Some(self.places.cwd.as_path());
        if let Some((_, key, access)) = self.file_tool() {
            let path = text(key).unwrap_or(".");
            files.add(cwd, path, *access);
            // A tool may drop the blanks around a path.
            if path.trim() != path {
                files.add(cwd, path.trim(), *access);
            }
            let filter = text("glob").filter(|_| self.name == "Grep");
            for name in filter.iter().flat_map(|glob| alternatives(glob)) {
                files.add_below(cwd, if path.is_empty() { "." } else { path }, Some(&name), Access::Read);
            }
        } else if self.is_shell() {
            facts = effects::analyze(text("command").unwrap_or_default(), &mut files);
        } else {
            // Nothing says what another tool does with a path, so it may change it.
            self.args.for_each_text(&mut |text| {
                if (text.starts_with("~/") || Path::new(text).is_absolute()) && !text.contains('\n') {
                    files.add(cwd, text, Access::Write);
                }
            });
        }
        (files, facts)
    }

    fn is_shell(&self) -> bool {
        matches!(self.name.as_str(), "Bash" | "Monitor")
    }

    /// A result less what the model does not read as text: the whole file behind an edit, and the bytes of an image.
    pub fn as_read(&self, mut result: Json) -> Json {
        fn strip(json: &mut Json) {
            if let Json::Object(fields) = json {
                fields.retain(|(name, _)| name != "originalFile" && name != "base64");
                fields.iter_mut().for_each(|(_, value)| strip(value));
            }
        }
        // A cleaned result goes back to Claude Code, which needs its whole shape.
        if self.file_tool().is_some() && self.declared.is_none_or(|tool| tool.verify.is_none()) {
            strip(&mut result);
        }
        result
    }

    fn file_tool(&self) -> Option<&'static (&'static str, &'static str, Access)> {
        FILE_TOOLS.iter().find(|(name, ..)| self.name == *name)
    }
}

pub fn digest_of(request: &Request) -> String {
    digest(&request.principal.tenant, &request.principal.id, &request.tool, &request.args)
}

/// The gate refuses a field that is not declared, and a policy need declare only those that it reads.
fn declared_part(record: &Record, json: Json) -> Json {
    fn part(ty: &Type, json: Json) -> Json {
        match (ty, json) {
            (Type::Record(record), json) => declared_part(record, json),
            (Type::List(ty), Json::Array(items)) => Json::Array(items.into_iter().map(|item| part(ty, item)).collect()),
            (_, json) => json,
        }
    }
    let Json::Object(fields) = json else { return json };
    let declared = |(name, value): (SmolStr, Json)| {
        let field = record.fields.get(record.position(&name)?)?;
        Some((name, part(&field.ty, value)))
    };
    Json::Object(fields.into_iter().filter_map(declared).collect())
}
