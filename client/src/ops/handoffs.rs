//! Recording, showing and listing handoffs.

use hcc_proto::{Code, Result, pb};
use serde_json::json;

use crate::{
    ops::client::Client,
    output::{Output, with},
    text::handoffs::{each_in_full, in_full, row, with_files},
};

/// How many handoffs a list shows by default.
pub const LISTED: usize = 20;

pub async fn create(client: &mut Client, request: pb::CreateHandoffRequest) -> Result<Output> {
    let handoff = client.patiently().call(request).await?;
    let data = with(row(&handoff), json!({"from": handoff.from_peer, "to": handoff.to_peer}));
    Ok(Output::new(data, in_full(&handoff)))
}

pub async fn list(client: &mut Client, task_id: Option<i64>, limit: usize) -> Result<Output> {
    let handoffs = client.list(pb::ListHandoffsRequest { task_id, ..Default::default() }, limit).await?;
    let data: Vec<_> = handoffs.rows.iter().map(row).collect();
    Ok(handoffs.output(data, each_in_full(&handoffs.rows)))
}

pub async fn show(client: &mut Client, id: i64) -> Result<Output> {
    let found = client.list(pb::ListHandoffsRequest { id: Some(id), ..Default::default() }, 1).await?;
    let missing = || Code::NotFound.because(format!("handoff #{id} has just been deleted"));
    let handoff = found.rows.first().ok_or_else(missing)?;
    Ok(Output::new(row(handoff), with_files(handoff, usize::MAX)))
}
