//! `note` and `search`: keep shared notes, and search a project's text.

use hcc_proto::{Result, pb};

use crate::{
    args,
    args::{Actor, Body},
    ops::{client::Client, notes},
    output::Output,
    text::table::{ago, numbered, table},
};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Store a note, replacing any with that key
    Set {
        /// Its name
        key: String,
        /// Its text, or - for stdin
        #[arg(allow_negative_numbers = true)]
        value: Body,
        #[command(flatten)]
        actor: Actor,
    },
    /// Print a note
    Get {
        /// Its name
        key: String,
    },
    /// Remove a note
    Rm {
        /// Its name
        key: String,
        #[command(flatten)]
        actor: Actor,
    },
    /// List notes by key
    List {
        /// At most this many
        #[arg(long, default_value_t = notes::LISTED, value_name = "N", value_parser = args::limit)]
        limit: usize,
    },
}

impl Command {
    pub async fn run(self, client: &mut Client) -> Result<Output> {
        match self {
            Self::Set { key, value, actor } => notes::set(client.acting(actor), key, value.read()?).await,
            Self::Get { key } => notes::get(client, key).await,
            Self::Rm { key, actor } => {
                let note = client.acting(actor).call(pb::RemoveNoteRequest { call: None, key }).await?;
                Ok(Output::new(&note, format!("removed {}", note.key)))
            }
            Self::List { limit } => notes::list(client, limit).await,
        }
    }
}

#[derive(clap::Args)]
pub struct Search {
    /// Words that must all occur, in any case, also inside longer words
    #[arg(value_name = "TEXT", required = true)]
    words: Vec<String>,
    /// At most this many, newest first
    #[arg(long, default_value = "20", value_name = "N", value_parser = args::limit)]
    limit: usize,
}

impl Search {
    pub async fn run(self, client: &mut Client) -> Result<Output> {
        let hits = client
            .patiently()
            .list(pb::SearchRequest { text: self.words.join(" "), ..Default::default() }, self.limit)
            .await?;
        let row = |hit: &pb::Hit| {
            [
                format!("{} {}{}", hit.kind, numbered(hit.id), hit.key()),
                hit.author.clone(),
                ago(hit.created_at),
                hit.snippet.clone(),
            ]
        };
        Ok(hits.output(&hits.rows, table(["WHAT", "BY", "WHEN", "TEXT"], hits.rows.iter().map(row))))
    }
}
