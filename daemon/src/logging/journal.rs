//! Sends the log to systemd's journal, from a thread of its own.

use std::{fmt::Debug, sync::mpsc, time::Duration};

use systemd_journal_logger::{JournalLog, connected_to_journal};
use tracing::{Event, Subscriber, field::Field};
use tracing_subscriber::{Layer, layer::Context};

/// The most entries that wait to be sent. A full journal blocks its sender, so further entries are dropped.
const JOURNAL_QUEUE: usize = 1024;
const FLUSHED_WITHIN: Duration = Duration::from_millis(500);

/// A `tracing` layer that queues log entries for the journal.
#[derive(Clone)]
pub struct Journal(mpsc::SyncSender<ToJournal>);

/// Connects to the journal. Returns `None` unless systemd runs the daemon.
pub fn connect() -> Option<Journal> {
    let is_a_service = connected_to_journal() || std::env::var_os("NOTIFY_SOCKET").is_some();
    let log = is_a_service.then(JournalLog::new)?.ok()?;
    Some(Journal(start_sending(log)))
}

impl Journal {
    /// Waits a moment for the queued entries to be sent.
    pub fn flush(&self) {
        let (flushed, wait) = mpsc::channel();
        if self.0.try_send(ToJournal::Flush(flushed)).is_ok() {
            let _ = wait.recv_timeout(FLUSHED_WITHIN);
        }
    }
}

enum ToJournal {
    Entry { level: log::Level, message: String, fields: Vec<(&'static str, String)> },
    Flush(mpsc::Sender<()>),
}

fn start_sending(journal: JournalLog) -> mpsc::SyncSender<ToJournal> {
    let (sender, queue) = mpsc::sync_channel(JOURNAL_QUEUE);
    std::thread::spawn(move || {
        for item in queue {
            // There is nowhere to report a failure.
            match item {
                ToJournal::Flush(flushed) => drop(flushed.send(())),
                ToJournal::Entry { level, message, fields } => {
                    let fields: Vec<_> = fields.iter().map(|(name, value)| (*name, value.as_str())).collect();
                    let mut record = log::Record::builder();
                    drop(journal.journal_send(
                        &record.level(level).key_values(&fields).args(format_args!("{message}")).build(),
                    ));
                }
            }
        }
    });
    sender
}

impl<S: Subscriber> Layer<S> for Journal {
    fn on_event(&self, event: &Event, _: Context<S>) {
        let (mut message, mut fields) = (String::new(), Vec::new());
        event.record(&mut |field: &Field, value: &dyn Debug| match field.name() {
            "message" => message = format!("{value:?}"),
            name => fields.push((name, format!("{value:?}").trim_matches('"').to_owned())),
        });
        // `journalctl` shows only the message unless it is asked for more.
        message.extend(fields.iter().map(|(name, value)| format!(" {name}={value}")));
        let level = event.metadata().level().as_str().parse().unwrap_or(log::Level::Info);
        let _ = self.0.try_send(ToJournal::Entry { level, message, fields });
    }
}
