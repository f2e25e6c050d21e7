//! The format of a plan, for `task load` and for its MCP tool. The fields' comments are what a model reads.

use hcc_proto::{Code, Result, pb};
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    tasks: Vec<PlannedTask>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
struct PlannedTask {
    /// A name by which other tasks of this plan refer to it.
    key: Option<Key>,
    title: String,
    /// All that whoever takes it needs to know.
    body: Option<String>,
    /// The keys of the tasks that must be done first. "#12" names a task that is on the board.
    after: Option<Vec<Key>>,
    /// The key of the task that it is a part of.
    parent: Option<Key>,
    /// Assign it to this peer.
    to: Option<String>,
    /// Lower goes first; the default is 100.
    priority: Option<i64>,
}

/// People also number their tasks, and then leave out the quotes.
#[derive(Deserialize)]
#[serde(untagged, expecting = "a key must be a string or a whole number")]
enum Key {
    Text(String),
    Number(i64),
}

impl JsonSchema for Key {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        String::schema_name()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        String::json_schema(generator)
    }

    fn inline_schema() -> bool {
        true
    }
}

impl From<Key> for String {
    fn from(key: Key) -> Self {
        match key {
            Key::Text(text) => text.trim().into(),
            Key::Number(number) => number.to_string(),
        }
    }
}

impl Plan {
    /// Parses the file `name`. It is JSON if it is named so or starts with a brace, and otherwise TOML.
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self> {
        let fault = |why: String| Code::BadArgs.because(format!("{name} is not a plan: {}", why.trim_end()));
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        if is_malformed {
            return Err(fault("it is not UTF-8 text".into()));
        }
        if text.trim_start().strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with('{')) {
            return Err(fault(r#"it is a bare list; write {"tasks": [...]}"#.into()));
        }
        if name.ends_with(".json") || text.trim_start().starts_with('{') {
            serde_json::from_str(&text).map_err(|error| fault(error.to_string()))
        } else {
            toml::from_str(&text).map_err(|error| fault(error.to_string()))
        }
    }

    pub fn into_request(self) -> pb::LoadTasksRequest {
        let task = |task: PlannedTask| pb::PlannedTask {
            key: task.key.map(String::from).unwrap_or_default(),
            title: task.title,
            body: task.body.unwrap_or_default(),
            after: task.after.into_iter().flatten().map(String::from).collect(),
            parent: task.parent.map(String::from).filter(|key| !key.is_empty()),
            to: task.to.filter(|peer| !peer.is_empty()),
            priority: task.priority,
        };
        pb::LoadTasksRequest { call: None, tasks: self.tasks.into_iter().map(task).collect() }
    }
}
