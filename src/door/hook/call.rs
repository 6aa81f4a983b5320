//! A tool call as the gate sees it: the declaration that it falls under, its arguments and its `resource`.

use std::path::{Path, PathBuf};

use anyhow::Context;
use smol_str::{SmolStr, format_smolstr};

use super::hosts::{Host, ToolCall, claude_code};
use super::input::Input;
use super::session::SessionState;
use super::{Environment, Setup};
use crate::effects::{self, Access, Analyzed, Files, Places, alternatives, object};
use crate::lang::{Program, Tool};
use crate::model::{Json, Principal, Request};
use crate::permit::{digest_of, sha256_hex};
use crate::shell::Effect;
use crate::value::{Record, Type};

/// The file tools: the name, the argument that holds the path, and what is done to it.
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
    let call = Call::of(program, setup, environment, &Input::read(event)?, &SessionState::default())?;
    Ok(Request { resource: call.resource(call.analyze()), ..call.request(setup.principal.clone()) })
}

/// `request` as the hook would make it of a call in the folder `cwd`: with its `resource`, and under its family if the
/// tool is not declared. Under a policy that is not written for the hook, it is left as it is.
pub fn as_hook_request(program: &Program, request: Request, cwd: Option<&Path>) -> Request {
    let reads_files = |record: &Record| ["reads", "writes", "runs"].iter().any(|name| record.position(name).is_some());
    let is_for_hook = |tool: &Tool| tool.name.ends_with('*') || tool.resource.as_deref().is_some_and(reads_files);
    if request.resource.is_some() || !declaration(program, &request.tool).is_some_and(is_for_hook) {
        return request;
    }
    let Ok(cwd) = std::path::absolute(cwd.unwrap_or(Path::new("."))) else { return request };
    let environment = Environment::current(Host::ClaudeCode);
    let settings = environment.settings(Host::ClaudeCode, &cwd).collect();
    let places = Places::new(&cwd, &cwd, environment.home.as_deref(), &[], settings);
    let call = Call::new(program, ToolCall { name: request.tool, args: request.args, folder: None }, places);
    let Request { tool, args, .. } = call.request(request.principal.clone());
    Request { tool, args, resource: call.resource(call.analyze()), ..request }
}

/// The tool `name`, or else the longest family, such as `mcp__*`, that it belongs to.
fn declaration<'p>(program: &'p Program, name: &str) -> Option<&'p Tool> {
    let prefixes = name.rmatch_indices("__").filter_map(|(at, _)| name.get(..at + 2)).chain([""]);
    program.tool(name).or_else(|| prefixes.filter_map(|prefix| program.tool(&format!("{prefix}*"))).next())
}

pub struct Call<'a> {
    program: &'a Program,
    pub name: SmolStr,
    pub declared: Option<&'a Tool>,
    /// As the agent wrote them.
    pub args: Json,
    places: Places,
    /// Whether the host's sandbox confines it.
    sandboxed: bool,
}

/// What a call touches.
pub struct Touched<'a> {
    pub files: Files<'a>,
    pub command: Analyzed,
}

impl Touched<'_> {
    /// The files that it writes, which do not exist yet.
    pub fn new_files(&self) -> Vec<PathBuf> {
        self.files.written().filter(|file| file.symlink_metadata().is_err()).map(Path::to_owned).collect()
    }
}

/// The workspace, working folder and protected paths that apply to a session's event.
pub fn places(
    setup: &Setup,
    environment: &Environment,
    input: &Input,
    notes: &SessionState,
    cwd: Option<&Path>,
) -> anyhow::Result<Places> {
    let workspace = environment.project.as_deref().or(notes.workspace.as_deref()).or(input.cwd.as_deref());
    let mut places = environment.places(setup, workspace.context("the event has no `cwd`")?, cwd)?;
    // The transcript says who wrote each prompt.
    places.setup.extend(input.transcript_path.clone().filter(|path| path.is_absolute()));
    places.added = notes
        .added
        .iter()
        .filter(|folder| folder.is_absolute())
        .filter_map(|folder| effects::resolve(folder))
        .collect();
    (places.created, places.edited) = (notes.created.clone(), notes.edited.clone());
    Ok(places)
}

impl<'a> Call<'a> {
    /// The call that `input` is about.
    pub fn of(
        program: &'a Program,
        setup: &Setup,
        environment: &Environment,
        input: &Input,
        notes: &SessionState,
    ) -> anyhow::Result<Call<'a>> {
        let host = input.host(setup.host);
        let call = input.call(host)?;
        let cwd =
            input.cwd.as_ref().map(|cwd| call.folder.as_ref().map_or_else(|| cwd.clone(), |folder| cwd.join(folder)));
        let mut call = Call::new(program, call, places(setup, environment, input, notes, cwd.as_deref())?);
        call.places.setup.extend(program.files.iter().filter_map(|file| std::path::absolute(&file.path).ok()));
        call.sandboxed = host == Host::ClaudeCode
            && call.name == "Bash"
            && input.hook_event_name == super::input::EventName::PreToolUse
            && call.args.get("dangerouslyDisableSandbox").is_none_or(|value| *value == Json::from(false))
            && claude_code::is_sandboxed(environment, &call.places.workspace);
        Ok(call)
    }

    fn new(program: &'a Program, call: ToolCall, places: Places) -> Call<'a> {
        Call {
            program,
            declared: declaration(program, &call.name),
            name: call.name,
            args: call.args,
            places,
            sandboxed: false,
        }
    }

    /// The request, without its `resource` and its id. A family such as `mcp__*` gets the tool's name and its whole input.
    pub fn request(&self, principal: Principal) -> Request {
        let mut args = self.args.clone();
        if let (Some((_, key, _)), Json::Object(fields)) = (self.file_tool(), &mut args) {
            for (_, value) in fields.iter_mut().filter(|(name, _)| name == key) {
                let given = value.as_str().filter(|path| !path.trim().is_empty());
                if let Some(real) = given.and_then(|path| self.places.real(path)) {
                    *value = real.to_string_lossy().as_ref().into();
                }
            }
        }
        match self.declared.filter(|tool| tool.name.ends_with('*')) {
            Some(family) => {
                let args = object([("tool", self.name.as_str().into()), ("input", args)]);
                Request::new(principal, family.name.clone(), args)
            }
            None => Request::new(principal, self.name.clone(), args),
        }
    }

    /// Tells this call from others with the same id: another hook may change a call, and that is not the one that was decided.
    pub fn version(&self, request: &Request) -> SmolStr {
        format_smolstr!("/{:.32}", sha256_hex(format!("{} {}", digest_of(request), self.args).as_bytes()))
    }

    /// What the call touches, as far as the tool's declaration asks.
    pub fn resource(&self, touched: Touched) -> Option<Json> {
        let declared = self.declared?.resource.as_ref()?;
        let mut facts = touched.command.facts;
        facts.extend(touched.files.into_facts());
        facts.push(("workspace", self.places.workspace.to_string_lossy().as_ref().into()));
        facts.extend(self.sandboxed.then(|| ("sandboxed", true.into())));
        if self.declared?.name.ends_with('*') {
            facts
                .extend([("effect", self.effect().name().into()), ("subject", self.places.subject(&self.name).into())]);
        }
        Some(declared_part(declared, object(facts)))
    }

    pub fn analyze(&self) -> Touched<'_> {
        let (mut files, mut command) = (Files::new(&self.places), Analyzed::default());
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
        } else if self.name == "apply_patch" {
            command = effects::analyze_patch(text("command").unwrap_or_default(), &mut files);
        } else if self.is_shell() {
            // Only plain words, pipes and `;` mean the same in PowerShell as in a POSIX shell.
            // Analyze anything else as an unknown command.
            let is_plain =
                |script: &&str| script.chars().all(|c| c.is_ascii_alphanumeric() || " -_./:=;|&".contains(c));
            let script = text("command").unwrap_or_default();
            let script = if self.name == "PowerShell" { Some(script).filter(is_plain).unwrap_or("$_") } else { script };
            command = effects::analyze(script, &self.program.programs, &mut files);
        } else if self.declared.is_some_and(|tool| tool.resource.is_some()) {
            // What any other tool does with a path is unknown, so assume that it writes there.
            self.args.for_each_text(&mut |text| {
                if (text.starts_with("~/") || Path::new(text).is_absolute()) && !text.contains('\n') {
                    files.add(cwd, text, Access::Write);
                }
            });
        }
        Touched { files, command }
    }

    /// What a tool that is not declared does, by its name, the action that it is given, and any query in its input.
    fn effect(&self) -> Effect {
        let actions = ["action", "method", "operation", "command", "op"]
            .iter()
            .filter_map(|field| self.args.get(field)?.as_str());
        let names = self.name.rsplit("__").take(1).chain(actions);
        let mut effect = names.filter_map(effects::effect_of_verb).max().unwrap_or(Effect::Unfamiliar);
        self.args.for_each_text(&mut |text| {
            if effects::is_destructive_query(text) {
                effect = Effect::Destroys;
            }
        });
        effect
    }

    pub fn is_shell(&self) -> bool {
        matches!(self.name.as_str(), "Bash" | "Monitor" | "PowerShell")
    }

    /// A result less what the model does not read as text: the whole file behind an edit, and the bytes of an image.
    pub fn as_read(&self, mut result: Json) -> Json {
        fn strip(json: &mut Json) {
            json.retain_members(|name| name != "originalFile" && name != "base64");
            if let Json::Object(fields) = json {
                fields.iter_mut().for_each(|(_, value)| strip(value));
            }
        }
        // Do not strip a `verify` tool's result: its cleaned form goes back to the host, which needs every field.
        if self.file_tool().is_some() && self.declared.is_none_or(|tool| tool.verify.is_none()) {
            strip(&mut result);
        }
        result
    }

    fn file_tool(&self) -> Option<&'static (&'static str, &'static str, Access)> {
        FILE_TOOLS.iter().find(|(name, ..)| self.name == *name)
    }
}

/// Keeps only the fields that `record` declares. The gate refuses any other, and a policy declares only those it reads.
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
