//! `status` and `state`: show an overview of the project, or its timeline and the caller's next action.

use std::collections::HashMap;

use hcc_proto::{Result, pb, text::one_line};
use serde_json::{Value, json};

use crate::{
    args::Actor,
    cli::running,
    ops::{
        client::{ALL, Client},
        status,
        status::ROWS_SHOWN,
    },
    output::{Output, with},
    own_path,
    providers::{PROVIDERS, Provider},
    text::{
        events, handoffs,
        status::summary,
        table::{ago, or_blank, table, wrapped},
        tasks,
    },
};

const TIMELINE_TEXT_BYTES: usize = 200;

#[derive(clap::Args)]
pub struct Status {
    #[command(flatten)]
    actor: Actor,
}

impl Status {
    pub async fn run(self, client: &mut Client) -> Result<Output> {
        let overview = status::overview(client.acting(self.actor)).await?;
        let Output::Result { data, mut text } = overview else { return Ok(overview) };
        let outdated: Vec<_> = PROVIDERS.into_iter().filter(|it| has_outdated_hooks(*it)).map(|it| it.name()).collect();
        if !outdated.is_empty() {
            let names = outdated.join(" and ");
            let warning =
                format!("Warning: the hooks of {names} are outdated, so not every change is guarded; run `hccctl up`.");
            text = format!("{}\n\n{text}", wrapped(&warning));
        }
        let unguarded = running::unguarded(client).await?;
        if !unguarded.is_empty() {
            let names = Vec::from_iter(unguarded.iter().map(|agent| format!("{} (pid {})", agent.kind, agent.pid)));
            text = format!("Warning: not guarded: {}. See `hccctl doctor`.\n\n{text}", names.join(", "));
        }
        Ok(Output::verbatim(with(data, json!({"outdated_hooks": outdated, "unguarded": unguarded})), text))
    }
}

/// Whether a provider's settings have some of hcc's hooks, but not the present set. `doctor` reports any other trouble.
fn has_outdated_hooks(provider: &dyn Provider) -> bool {
    let Some(folder) = provider.folder() else { return false };
    let hooks = |program: &str| provider.settings(&folder, program).swap_remove(0);
    let Ok(text) = std::fs::read_to_string(hooks("").path) else { return false };
    // Any path that leads to this program will do.
    let program = own_path::named_in(&text).find(|path| own_path::leads_here(path));
    program
        .map(|path| path.display().to_string())
        .or(own_path::real().ok())
        .is_some_and(|it| hooks(&it).has_outdated_hooks())
}

#[derive(clap::Args)]
pub struct State {
    /// Something you are about to change; may be repeated
    #[arg(long = "resource", value_name = "RESOURCE", num_args = 1..)]
    resources: Vec<String>,
    /// The part of it
    #[arg(long)]
    scope: Option<String>,
    /// What you are about to do: work, read, review, inspect, finish or stop [default: work]
    #[arg(long)]
    intent: Option<String>,
    #[command(flatten)]
    actor: Actor,
}

impl State {
    pub async fn run(self, client: &mut Client) -> Result<Output> {
        let Self { resources, scope, intent, actor } = self;
        let advice = client.acting(actor).call(pb::AdviseRequest { call: None, resources, scope, intent }).await?;
        let status = client.call(pb::GetStatusRequest::default()).await?;
        // Only the JSON has these lists, which can be long.
        let (mut peers, mut tasks, mut locks) = Default::default();
        if client.json {
            peers = client.list(pb::ListPeersRequest::default(), ALL).await?.rows;
            tasks = client.list(pb::ListTasksRequest::default(), 200).await?.rows;
            locks = client.list(pb::ListLocksRequest::default(), ALL).await?.rows;
        }
        let messages = client.list(pb::ListMessagesRequest::default(), 50).await?.rows;
        let handoffs = client.list(pb::ListHandoffsRequest::default(), 50).await?.rows;
        let events = status::latest_events(client, None, 80).await?;

        let timeline = timeline(&events, &messages, &handoffs);
        let latest = timeline.iter().skip(timeline.len().saturating_sub(ROWS_SHOWN));
        let rows = latest
            .map(|entry| [ago(entry.created_at), or_blank(&entry.actor), entry.r#type.into(), entry.text.clone()]);
        let text = format!(
            "{}\n\nTimeline\n{}\n\n{}",
            summary(&status, client.how_to_get_a_project()),
            table(["WHEN", "WHO", "EVENT", "WHAT"], rows),
            advice_text(&advice)
        );
        let lists = json!({
            "peers": peers,
            "tasks": tasks,
            "locks": locks,
            "messages": messages,
            "handoffs": handoffs.iter().map(handoffs::row).collect::<Vec<_>>(),
            "events": events,
            "timeline": timeline,
            "automation": advice,
        });
        Ok(Output::new(with(status, lists), text))
    }
}

#[derive(serde::Serialize)]
struct Entry<'a> {
    id: i64,
    r#type: &'a str,
    actor: Option<&'a str>,
    task_id: Option<i64>,
    text: String,
    created_at: i64,
}

/// Builds the timeline from the events, and adds the start of each message's and handoff's text.
fn timeline<'a>(events: &'a [pb::Event], messages: &[pb::Message], handoffs: &[pb::Handoff]) -> Vec<Entry<'a>> {
    let messages: HashMap<_, _> = messages.iter().map(|message| (message.id, message)).collect();
    let handoffs: HashMap<_, _> = handoffs.iter().map(|handoff| (handoff.id, handoff)).collect();
    let start = |text: &str| one_line(text, TIMELINE_TEXT_BYTES);
    let text = |event: &pb::Event| {
        let payload: Value = serde_json::from_str(&event.payload).ok()?;
        match event.r#type.as_str() {
            "message.sent" => messages
                .get(&payload["message_id"].as_i64()?)
                .map(|m| format!("message #{} to {}: {}", m.id, m.recipient, start(&m.body))),
            "handoff.created" => handoffs
                .get(&payload["handoff_id"].as_i64()?)
                .map(|h| format!("handoff #{}: {}", h.id, start(&h.summary))),
            _ => None,
        }
    };
    let entry = |event: &'a pb::Event| Entry {
        id: event.id,
        r#type: &event.r#type,
        actor: event.actor.as_deref(),
        task_id: event.task_id,
        text: text(event).unwrap_or_else(|| events::details(event)),
        created_at: event.created_at,
    };
    events.iter().map(entry).collect()
}

fn advice_text(advice: &pb::Advice) -> String {
    let mut lines: Vec<_> = advice.current_task.iter().map(|task| format!("Your {}", tasks::headline(task))).collect();
    lines.extend(advice.warnings.iter().map(|warning| format!("Warning: {warning}")));
    if let Some(next) = &advice.next_action {
        lines.push(format!("Next: {}", next.reason));
        lines.extend((!next.command.is_empty()).then(|| format!("  {}", next.command)));
    }
    lines.extend(advice.finish_actions.first().map(|_| "When you finish:".into()));
    lines.extend(advice.finish_actions.iter().take(ROWS_SHOWN).map(|action| format!("  {}", action.command)));
    lines.join("\n")
}
