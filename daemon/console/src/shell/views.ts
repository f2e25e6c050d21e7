// The views, by their names in the address.

import type { ComponentType } from "preact";
import type { Params } from "../state/route";
import { AgentView } from "../views/agents/AgentView";
import { ChangesView } from "../views/changes/ChangesView";
import { ChangeView, WorkView } from "../views/changes/ChangeView";
import { HandoffView } from "../views/mail/handoffs";
import { MailView } from "../views/mail/MailView";
import { ThreadView } from "../views/mail/ThreadView";
import { NeedsView } from "../views/needs/NeedsView";
import { NodeView } from "../views/node/NodeView";
import { OverviewView } from "../views/OverviewView";
import { NoteView, SearchView } from "../views/SearchView";
import { TimelineView } from "../views/TimelineView";
import { BoardView } from "../views/tasks/BoardView";
import { TaskView } from "../views/tasks/TaskView";
import { TerminalsView } from "../views/terminals/TerminalsView";

type View = {
  title: string;
  /** The entry of the navigation that it belongs to. */
  section: string;
  Component: ComponentType<{ params: Params }>;
  isWide?: boolean;
};

const OVERVIEW: View = { title: "Overview", section: "overview", Component: OverviewView };

const VIEWS = new Map<string | undefined, View>([
  ["overview", OVERVIEW],
  ["agent", { title: "Agent", section: "overview", Component: AgentView }],
  ["needs", { title: "Needs you", section: "needs", Component: NeedsView }],
  ["tasks", { title: "Tasks", section: "tasks", Component: BoardView }],
  ["task", { title: "Task", section: "tasks", Component: TaskView }],
  ["changes", { title: "Changes", section: "changes", Component: ChangesView }],
  ["change", { title: "Change", section: "changes", Component: ChangeView }],
  ["work", { title: "Uncommitted work", section: "changes", Component: WorkView }],
  ["mail", { title: "Mail", section: "mail", Component: MailView }],
  ["message", { title: "Message", section: "mail", Component: ThreadView }],
  ["handoff", { title: "Handoff", section: "mail", Component: HandoffView }],
  ["terminals", { title: "Terminals", section: "terminals", Component: TerminalsView, isWide: true }],
  ["timeline", { title: "Timeline", section: "timeline", Component: TimelineView }],
  ["node", { title: "Node", section: "node", Component: NodeView }],
  ["search", { title: "Search", section: "", Component: SearchView }],
  ["note", { title: "Note", section: "", Component: NoteView }],
]);

export const SECTIONS = [...VIEWS].filter(([name, view]) => name === view.section).map(([, view]) => view.section);

export const viewNamed = (name: string | undefined): View => VIEWS.get(name) ?? OVERVIEW;
