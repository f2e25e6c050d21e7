//! `top`: a live view of what needs a person and of each agent. It draws only when the daemon or a key has news.

mod actions;
mod draw;
mod screen;

use std::io::{self, IsTerminal};

use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste, Event, EventStream};
use futures_util::StreamExt;
use hcc_proto::{Code, Failure, HUMAN, Result, pb};
use ratatui::DefaultTerminal;
use tokio::signal::unix::{SignalKind, signal};
use tonic::Streaming;

use self::screen::{Action, Screen};
use crate::{
    args::Actor,
    connection,
    ops::client::{Client, RECONNECTS},
    output::Output,
};

pub async fn run(client: &mut Client) -> Result<Output> {
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() || client.json {
        return Err(Code::BadArgs.because("`top` needs a terminal and has no JSON; `hccctl needs` prints its list"));
    }
    client.acting(Actor { peer: Some(HUMAN.into()) });
    let mut overviews = Overviews::open(client).await?;
    let mut screen = Screen::default();
    screen.update(overviews.next(client).await?);
    loop {
        // The terminal is given back while an agent's own is open.
        let mut terminal = TakenTerminal::take().map_err(terminal_failed)?;
        let Some(agent) = interact(&mut terminal.0, &mut screen, &mut overviews, client).await? else {
            return Ok(Output::Exit(0));
        };
        drop(terminal);
        screen.notice = actions::open_terminal(&agent).await.err().map(|failure| failure.message);
    }
}

/// Runs the view until the user quits, or chooses the terminal that is returned.
async fn interact(
    terminal: &mut DefaultTerminal,
    screen: &mut Screen,
    overviews: &mut Overviews,
    client: &mut Client,
) -> Result<Option<pb::Terminal>> {
    let (mut events, mut terminate) = (EventStream::new(), signal(SignalKind::terminate()).map_err(terminal_failed)?);
    loop {
        terminal.draw(|frame| draw::draw(frame, screen)).map_err(terminal_failed)?;
        let event = tokio::select! {
            item = connection::next(&mut overviews.stream) => {
                screen.update(overviews.recover(item, client).await?);
                continue;
            }
            event = events.next() => event.transpose().map_err(terminal_failed)?,
            _ = terminate.recv() => None,
        };
        let action = match event {
            Some(Event::Key(key)) if key.is_press() => screen.press(key),
            Some(Event::Paste(text)) => {
                screen.paste(&text);
                None
            }
            Some(_) => None,
            None => Some(Action::Quit),
        };
        match action {
            None => {}
            Some(Action::Quit) => return Ok(None),
            Some(Action::Open(subject)) => match actions::find_terminal(client, &subject).await {
                Ok(agent) => return Ok(Some(agent)),
                Err(failure) => screen.notice = Some(failure.message),
            },
            Some(Action::Diff(subject)) => {
                let lines = actions::diff(client, &subject, screen.tree_of(&subject)).await;
                let title = format!("Uncommitted work of {}", subject.peer.unwrap_or_default());
                screen.page(title, true, lines.map_err(|failure| failure.message));
            }
            Some(Action::View(subject)) => {
                let detail = screen.need().map(|need| need.detail().to_owned()).unwrap_or_default();
                let width = terminal.size().map_err(terminal_failed)?.width.max(1).into();
                let lines = actions::whole_text(client, &subject, detail, width).await;
                screen.page(subject.reason, false, lines.map_err(|failure| failure.message));
            }
            Some(Action::Send(subject, request)) => {
                let outcome = actions::send(client, &subject, request).await;
                screen.sent(outcome.map_err(|failure| failure.message));
            }
        }
    }
}

/// The daemon's stream of overviews, which is opened again after a crash.
struct Overviews {
    stream: Streaming<pb::Overview>,
}

impl Overviews {
    async fn open(client: &mut Client) -> Result<Self> {
        let request = pb::WatchOverviewRequest { project: client.connection.target.project.clone() };
        Ok(Self { stream: client.connection.stream(request).await? })
    }

    async fn next(&mut self, client: &mut Client) -> Result<pb::Overview> {
        let item = connection::next(&mut self.stream).await;
        self.recover(item, client).await
    }

    /// Returns `item`, or if the connection broke, the first overview of a new stream.
    async fn recover(&mut self, mut item: Result<pb::Overview>, client: &mut Client) -> Result<pb::Overview> {
        for _ in 0..RECONNECTS {
            if !item.as_ref().is_err_and(|failure| client.connection.can_recover_from(failure)) {
                break;
            }
            item = match Self::open(client).await {
                Ok(reopened) => {
                    *self = reopened;
                    connection::next(&mut self.stream).await
                }
                Err(failure) => Err(failure),
            };
        }
        item
    }
}

/// The terminal in raw mode and on its alternate screen, until this is dropped.
struct TakenTerminal(DefaultTerminal);

impl TakenTerminal {
    fn take() -> io::Result<Self> {
        let taken = Self(ratatui::try_init()?);
        // Otherwise each pasted letter would act as a key.
        crossterm::execute!(io::stdout(), EnableBracketedPaste)?;
        Ok(taken)
    }
}

impl Drop for TakenTerminal {
    fn drop(&mut self) {
        // The terminal may be gone.
        let _ = crossterm::execute!(io::stdout(), DisableBracketedPaste);
        let _ = ratatui::try_restore();
    }
}

fn terminal_failed(error: io::Error) -> Failure {
    Failure::io("the terminal", error)
}
