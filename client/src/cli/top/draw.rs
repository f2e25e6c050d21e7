//! Draws `top`: a title, the needs, the agents, the selected row in full, and the keys.

use hcc_proto::{pb, text::one_line};
use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    style::{Color, Style, Stylize},
    text::{Line, Text},
    widgets::{Block, Borders, List, ListState, Paragraph},
};
use unicode_truncate::UnicodeTruncateStr;
use unicode_width::UnicodeWidthStr;

use super::screen::{Mode, Screen, Subject};
use crate::text::{
    conflicts::conflict_table,
    needs,
    table::{clock, or_blank, table_within},
};

/// The mark in front of the selected row.
const MARK: &str = "> ";
const DETAIL_LINES: u16 = 5;
const DETAIL_BYTES: usize = 1500;

pub fn draw(frame: &mut Frame, screen: &Screen) {
    let [main, footer] = Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(frame.area());
    match &screen.mode {
        Mode::Pager { title, is_diff, lines, first_line } => {
            let title = format!("{}, line {} of {} ", one_line(title, 60), first_line + 1, lines.len());
            let shown = lines[*first_line..].iter().take(main.height.into());
            let shown = shown.map(|line| if *is_diff { diff_line(line) } else { Line::raw(line) });
            frame.render_widget(Paragraph::new(Text::from_iter(shown)).block(section(title)), main);
            frame.render_widget("↑↓ PgUp PgDn scroll  q back".dim(), footer);
        }
        Mode::Typing { subject, rejects, text } => {
            draw_lists(frame, screen, main);
            let label = match (rejects, subject.message_id) {
                (true, _) => format!("Reject #{} because: ", subject.task_id.unwrap_or_default()),
                (false, Some(id)) => format!("Answer #{id}: "),
                (false, None) => format!("To {}: ", name_of(subject)),
            };
            let line = label + &text.replace('\n', " ");
            let end = line.unicode_truncate_start(usize::from(footer.width).saturating_sub(1)).0;
            frame.render_widget(end, footer);
            frame.set_cursor_position((footer.x + end.width() as u16, footer.y));
        }
        Mode::Lists => {
            draw_lists(frame, screen, main);
            frame.render_widget(keys(screen.subject()).dim(), footer);
        }
    }
}

fn draw_lists(frame: &mut Frame, screen: &Screen, area: Rect) {
    let pb::Overview { needs, need_count, agents, agent_count, warnings, conflicts, conflict_count } = &screen.overview;
    let conflict_height = if conflicts.is_empty() { 0 } else { (conflicts.len() as u16 + 3).min(area.height / 4) };
    let warning_lines = warnings.len() as u16;
    // A low screen has room only for the lists, and for the outcome of an action.
    let detail_height = if area.height > 3 * DETAIL_LINES || screen.notice.is_some() { DETAIL_LINES } else { 0 };
    // Each list has a title and a heading. The needs may take two thirds of the room if the agents want the rest.
    let room = area.height.saturating_sub(detail_height + warning_lines + conflict_height);
    let most = (room * 2 / 3).max(room.saturating_sub(agents.len() as u16 + 2));
    let heights = [warning_lines, (needs.len() as u16 + 3).min(most), conflict_height, 0, detail_height];
    let mut constraints = heights.map(Constraint::Length);
    constraints[3] = Constraint::Fill(1);
    let [warning_area, need_area, conflict_area, agent_area, detail_area] = Layout::vertical(constraints).areas(area);
    let width = usize::from(area.width).saturating_sub(MARK.len());

    let warnings = warnings.iter().map(|warning| one_line(warning, DETAIL_BYTES));
    frame.render_widget(Text::from_iter(warnings).red(), warning_area);
    let mut projects = needs.iter().map(|need| &need.project).chain(agents.iter().map(|agent| &agent.project));
    let first = projects.next();
    let has_several = projects.any(|project| Some(project) != first);
    let who = |project: &str, peer: &str| if has_several { format!("{project}/{peer}") } else { peer.into() };

    let need_row = |need: &pb::Need| {
        [
            short_clock(need.since),
            who(&need.project, need.peer.as_deref().unwrap_or("-")),
            need.reason.clone(),
            needs::detail(need),
        ]
    };
    let rows = table_within(width, ["SINCE", "PEER", "REASON", "DETAIL"], needs.iter().map(need_row));
    let selected = screen.selected.filter(|place| *place < needs.len());
    let styles = needs.iter().map(|_| Style::new().yellow());
    draw_table(frame, need_area, format!("Needs you: {need_count} "), &rows, styles, selected);

    let (rows, styles) = (conflict_table(conflicts, width), conflicts.iter().map(|_| Style::new().red()));
    draw_table(frame, conflict_area, format!("Merge conflicts: {conflict_count} "), &rows, styles, None);

    let agent_row = |agent: &pb::AgentSummary| {
        let change = agent
            .last_change
            .as_ref()
            .map(|it| format!("{} {}", short_clock(it.created_at), it.path.rsplit('/').next().unwrap_or_default()));
        let locks = if agent.lock_count > 0 { agent.lock_count.to_string() } else { String::new() };
        [
            who(&agent.project, &agent.peer),
            agent.state.clone(),
            task_of(agent),
            or_blank(&agent.branch),
            locks,
            change.unwrap_or_default(),
        ]
    };
    let rows =
        table_within(width, ["PEER", "STATE", "TASK", "BRANCH", "LOCKS", "LAST CHANGE"], agents.iter().map(agent_row));
    let selected = screen.selected.and_then(|place| place.checked_sub(needs.len()));
    let styles = agents.iter().map(|agent| match agent.state.as_str() {
        "working" => Style::new().green(),
        "permission" | "error" => Style::new().yellow(),
        _ => Style::new(),
    });
    let project = first.filter(|_| !has_several).map(|name| format!(" in {}", one_line(name, 60))).unwrap_or_default();
    draw_table(frame, agent_area, format!("Agents{project}: {agent_count} "), &rows, styles, selected);

    let detail = Vec::from_iter(detail_lines(screen).iter().map(|line| one_line(line, DETAIL_BYTES))).join("\n");
    let (mut lines, room) = (textwrap::wrap(&detail, usize::from(area.width).max(1)), usize::from(DETAIL_LINES) - 1);
    if lines.len() > room {
        lines.truncate(room - 1);
        lines.push(if screen.need().is_some() { "… v shows the rest" } else { "…" }.into());
    }
    frame.render_widget(Paragraph::new(Text::from_iter(lines)).block(section(String::new())), detail_area);
}

/// Draws a table that is laid out already. Its heading stays while its rows scroll.
fn draw_table(
    frame: &mut Frame,
    area: Rect,
    title: String,
    table: &str,
    styles: impl Iterator<Item = Style>,
    selected: Option<usize>,
) {
    let block = section(title);
    let [heading, rows] = Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(block.inner(area));
    let mut lines = table.lines();
    frame.render_widget(block, area);
    frame.render_widget(format!("{:1$}{2}", "", MARK.len(), lines.next().unwrap_or_default()).dim(), heading);
    let list = List::new(lines.zip(styles).map(|(line, style)| Line::styled(line, style)))
        .highlight_symbol(MARK)
        .highlight_spacing(ratatui::widgets::HighlightSpacing::Always)
        .highlight_style(Style::new().reversed());
    frame.render_stateful_widget(list, rows, &mut ListState::default().with_selected(selected));
}

/// Returns the outcome of the last action, or else the selected row in full.
fn detail_lines(screen: &Screen) -> Vec<String> {
    let pb::Overview { needs, agents, .. } = &screen.overview;
    let (None, Some(place)) = (&screen.notice, screen.selected) else {
        return screen.notice.iter().flat_map(|notice| notice.lines()).map(String::from).collect();
    };
    if let Some(need) = needs.get(place) {
        return vec![
            format!("{} in {}, {}:", need.peer.as_deref().unwrap_or("a task"), need.project, need.reason),
            needs::detail(need),
        ];
    }
    let Some(agent) = agents.get(place - needs.len()) else { return Vec::new() };
    let more = agent.lock_count as usize - agent.locks.len();
    let locks = agent.locks.join(", ") + &if more > 0 { format!(" and {more} more") } else { String::new() };
    let branch = agent.branch.as_ref().map(|branch| format!(", on {branch}")).unwrap_or_default();
    let mut lines = vec![format!("{} in {}{branch}: {}", agent.peer, agent.project, agent.state)];
    lines.extend(agent.task_id.map(|_| format!("Task: {}", task_of(agent))));
    lines.extend((!locks.is_empty()).then(|| format!("Locks: {locks}")));
    lines.extend(agent.last_change.iter().map(|it| format!("Last change: {} at {}", it.path, clock(it.created_at))));
    lines
}

fn keys(subject: Option<Subject>) -> String {
    let subject = subject.unwrap_or_default();
    let own = match subject.reason.as_str() {
        "review" => "a approve  x reject  ",
        "question" | "mail" => "x dismiss  ",
        _ => "",
    };
    let of_peer = if subject.peer.is_some() { "r reply  o terminal  d diff  " } else { "" };
    let view = if subject.reason.is_empty() { "" } else { "v view  " };
    format!("↑↓ select  {view}{own}{of_peer}q quit")
}

fn section(title: String) -> Block<'static> {
    Block::new().borders(Borders::TOP).title(title.bold())
}

fn diff_line(line: &str) -> Line<'_> {
    let color = match line.bytes().next() {
        Some(b'+') => Color::Green,
        Some(b'-') => Color::Red,
        Some(b'@') => Color::Cyan,
        _ => Color::Reset,
    };
    Line::styled(line, color)
}

fn name_of(subject: &Subject) -> String {
    one_line(subject.peer.as_deref().unwrap_or_default(), 40)
}

fn task_of(agent: &pb::AgentSummary) -> String {
    agent.task_id.map(|id| format!("#{id} {}", agent.task_title)).unwrap_or_default()
}

/// Returns the hour and minute, or only the month and day if that is not today. An age would have to be drawn again
/// as time passes.
fn short_clock(time: i64) -> String {
    let text = clock(time);
    text.split_once('T').map_or(&text[..5], |(date, _)| &date[date.len() - 5..]).into()
}
