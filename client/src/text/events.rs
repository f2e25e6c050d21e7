//! Formats events as text.

use hcc_proto::{pb, text::one_line};
use serde_json::{Map, Value};

use crate::text::table::{clock, or_blank, table};

const DETAIL_BYTES: usize = 60;

/// Formats an event's task and payload as `name=value` pairs. Empty and default values and the actor are left out.
pub fn details(event: &pb::Event) -> String {
    let payload: Map<String, Value> = serde_json::from_str(&event.payload).unwrap_or_default();
    let fields = payload.into_iter().filter_map(|(name, value)| match value {
        Value::Null | Value::Bool(false) => None,
        Value::Array(items) if items.is_empty() => None,
        Value::String(text) if text.is_empty() || text == "*" || Some(&text) == event.actor.as_ref() => None,
        Value::String(text) => Some(format!("{name}={}", one_line(&text, DETAIL_BYTES))),
        other => Some(format!("{name}={other}")),
    });
    event.task_id.map(|task| format!("task={task}")).into_iter().chain(fields).collect::<Vec<_>>().join(" ")
}

pub fn event_table(events: &[pb::Event]) -> String {
    let row = |event: &pb::Event| {
        [event.id.to_string(), clock(event.created_at), or_blank(&event.actor), event.r#type.clone(), details(event)]
    };
    table(["ID", "WHEN", "WHO", "EVENT", "DETAILS"], events.iter().map(row))
}

/// Formats an event as one line of `watch`.
pub fn event_line(event: &pb::Event) -> String {
    let (time, actor) = (clock(event.created_at), event.actor.as_deref().unwrap_or("-"));
    one_line(&format!("{} {time} {} {actor} {}", event.id, event.r#type, details(event)), 1000) + "\n"
}
