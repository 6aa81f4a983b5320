//! Opening a conversation: what it inherits from its parents.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{GateError, require_shallow};
use crate::lang::Program;
use crate::model::{Json, Opening, Principal};
use crate::permit::sha256_hex;

/// The most conversations in one line of descent.
const MAX_ANCESTORS: usize = 256;
/// The most bytes in a scope.
const MAX_SCOPE: usize = 64 << 10;

/// What is fixed when a conversation opens. A stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lineage {
    /// Whom the agent acts for.
    pub principal: Principal,
    /// Its ancestors, the first one first, and then itself.
    pub lineage: Vec<SmolStr>,
    /// Its own scope and each of its ancestors'. A call must pass under all of them.
    pub scopes: Vec<Json>,
}

impl Lineage {
    /// The conversation `id`. `find` gives each parent that `opening` names.
    pub fn open(
        program: &Program,
        opening: &Opening,
        id: SmolStr,
        mut find: impl FnMut(&str) -> Result<Option<Lineage>, GateError>,
    ) -> Result<Lineage, GateError> {
        let Opening { principal, scope, parents, .. } = opening;
        require_shallow(scope)?;
        let mut own = Lineage { principal: principal.clone(), lineage: Vec::new(), scopes: Vec::new() };
        for (count, parent) in parents.iter().enumerate() {
            let parent = find(parent)?.filter(|parent| parent.principal.tenant == principal.tenant);
            let parent = parent.ok_or(GateError::NotFound("parent conversation"))?;
            add_new(&mut own.lineage, parent.lineage);
            add_new(&mut own.scopes, parent.scopes);
            if count.max(own.lineage.len()) >= MAX_ANCESTORS {
                return Err(GateError::Invalid(format!("a conversation has fewer than {MAX_ANCESTORS} ancestors")));
            }
        }
        own.lineage.push(id);
        if let Some(scope) = scope {
            let scope = narrowed(program, scope, &own.scopes)?;
            add_new(&mut own.scopes, vec![scope]);
        }
        Ok(own)
    }

    /// The id of the conversation that the opening's `key` names, if it has one.
    pub fn keyed_id(opening: &Opening) -> Option<SmolStr> {
        let (Principal { tenant, id, .. }, key) = (&opening.principal, opening.key.as_ref()?);
        Some(sha256_hex(format!("{tenant}\0{id}\0{key}").as_bytes()).split_off(32).into())
    }

    /// Checks that an opening with this conversation's key, which came out as `asked`, may join it.
    pub fn check_same_opening(&self, asked: &Lineage) -> Result<(), GateError> {
        if self.principal == asked.principal
            && asked.lineage.iter().all(|id| self.lineage.contains(id))
            && asked.scopes.iter().all(|scope| self.scopes.contains(scope))
        {
            return Ok(());
        }
        Err(GateError::Conflict(
            "this `key` names a conversation with other roles, another scope or other parents".into(),
        ))
    }

    /// The conversation's own id.
    pub fn id(&self) -> &SmolStr {
        static NONE: SmolStr = SmolStr::new_static("");
        self.lineage.last().unwrap_or(&NONE)
    }
}

/// Checks a scope, and fills in from the nearest inherited one what it leaves out. Calls are judged under the
/// inherited ones too, so no field can widen them; a longer list of tools is also refused here, as a plain mistake.
fn narrowed(program: &Program, scope: &Json, inherited: &[Json]) -> Result<Json, GateError> {
    let mut fields = scope.as_object().ok_or_else(|| GateError::Invalid("`scope` must be an object".into()))?.to_vec();
    if scope.to_string().len() > MAX_SCOPE {
        return Err(GateError::TooLarge(format!("a scope has at most {MAX_SCOPE} bytes")));
    }
    let given = |name: &str| scope.get(name).is_some();
    fields.extend(
        inherited.last().and_then(Json::as_object).unwrap_or_default().iter().filter(|(name, _)| !given(name)).cloned(),
    );
    let own = Json::Object(fields.into());
    program.scope.read(&own).map_err(|error| GateError::Invalid(format!("in `scope`: {error}")))?;
    let tools = |scope: &'_ Json| scope.get("tools").and_then(Json::as_array).map(<[Json]>::to_vec);
    let asked = tools(scope).unwrap_or_default();
    if inherited.iter().filter_map(tools).any(|held| asked.iter().any(|tool| !held.contains(tool))) {
        return Err(GateError::forbidden("a conversation can only narrow its parents' scope"));
    }
    Ok(own)
}

fn add_new<T: PartialEq>(all: &mut Vec<T>, more: Vec<T>) {
    for item in more {
        if !all.contains(&item) {
            all.push(item);
        }
    }
}
