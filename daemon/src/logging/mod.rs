//! Where the log goes: the journal under systemd, a capped file in the background, else stderr.

use std::{
    fmt::Debug,
    io,
    sync::{Mutex, mpsc},
    time::Duration,
};

use hcc_platform::data_dir::DataDir;
use systemd_journal_logger::{JournalLog, connected_to_journal};
use tracing::{Event, Level, Subscriber, field::Field};
use tracing_subscriber::{Layer, Registry, filter::Targets, fmt, layer::Context, prelude::*, reload};

use crate::{config::LogLevel, host::capped_file::CappedFile};

const FILE_BYTES: u64 = 2 << 20;
/// A journal that is full blocks its sender. Past this many entries, the newest are dropped instead.
const JOURNAL_QUEUE: usize = 1024;
const FLUSHED_WITHIN: Duration = Duration::from_millis(500);

pub struct Logging {
    filter: reload::Handle<Targets, Registry>,
    journal: Option<mpsc::SyncSender<ToJournal>>,
}

/// Libraries say no more than warnings, since their details would show headers and so tokens.
fn only_own(level: LogLevel) -> Targets {
    let level = match level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    Targets::new().with_default(level.min(Level::WARN)).with_target(env!("CARGO_CRATE_NAME"), level)
}

impl Logging {
    pub fn start(data_dir: &DataDir, level: LogLevel, to_file: bool) -> io::Result<Self> {
        let is_a_service = !to_file && (connected_to_journal() || std::env::var_os("NOTIFY_SOCKET").is_some());
        let journal = is_a_service.then(JournalLog::new).and_then(Result::ok).map(start_sending);
        let sink = match &journal {
            Some(journal) => Journal(journal.clone()).boxed(),
            None if to_file => fmt::layer()
                .with_target(false)
                .with_writer(Mutex::new(CappedFile::open(data_dir.log(), FILE_BYTES)?))
                .boxed(),
            None => fmt::layer().with_target(false).with_writer(io::stderr).boxed(),
        };
        let (layer, filter) = reload::Layer::new(only_own(level));
        tracing_subscriber::registry().with(layer).with(sink).init();
        Ok(Self { filter, journal })
    }

    pub fn set_level(&self, level: LogLevel) -> anyhow::Result<()> {
        Ok(self.filter.reload(only_own(level))?)
    }
}

impl Drop for Logging {
    fn drop(&mut self) {
        let (flushed, wait) = mpsc::channel();
        if self.journal.as_ref().is_some_and(|journal| journal.try_send(ToJournal::Flush(flushed)).is_ok()) {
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

struct Journal(mpsc::SyncSender<ToJournal>);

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
