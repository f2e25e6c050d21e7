// The fields of the `hcc.v1` messages that the page uses.

type Maybe<T> = T | null | undefined;
type Page<T> = { rows: T[]; next: string };
type Child = Node | string | false | null | undefined | Child[];

type Project = { id: string; name: string; root: Maybe<string>; shared: boolean };
type Status = { root: string; node: string; clock_grace_active: boolean; tasks: { status: string; n: number }[] };
type Peer = {
  id: string;
  node: string;
  kind: string;
  branch: Maybe<string>;
  evidence_state: string;
  evidence_reason: string;
  last_seen_at: number;
};
type Task = {
  id: number;
  title: string;
  body: string;
  status: string;
  owner: Maybe<string>;
  owner_node?: string;
  assignee: Maybe<string>;
  after: number[];
  ready: boolean;
  provisional: boolean;
  owner_evidence_state: Maybe<string>;
};
type Hold = {
  resource: string;
  base_resource: string;
  scope: string;
  owner: string;
  node: string;
  reason: Maybe<string>;
  kind: string;
  shared: boolean;
  provisional: boolean;
  evidence_state: string;
  waiters: string[];
  created_at: number;
};
type Mail = {
  id: number;
  sender: string;
  sender_node?: string;
  recipient: string;
  recipient_node?: string;
  body: string;
  thread_id: Maybe<number>;
  created_at: number;
};
type Handoff = {
  task_id: Maybe<number>;
  from_peer: string;
  to_peer: Maybe<string>;
  summary: string;
  changed_files: string[];
  tests: string[];
  risks: string[];
  created_at: number;
};
type Happening = { type: string; actor: Maybe<string>; task_id: Maybe<number>; payload: string; created_at: number };
type Pane = { id: string; peer_id: string; status: string; type: string };
type SyncStatus = {
  paired: boolean;
  connected: boolean;
  paused: boolean;
  home: boolean;
  partner: Maybe<string>;
  backlog: number;
  conflicts: number;
  dead_letters: number;
  last_error: Maybe<string>;
};
type Conflict = { table: string; values: string; reason: string };
type Garbage = { categories: Record<string, { deleted: number; protected: number; deferred: number }> };

/** What each call that the page makes replies. */
type Replies = {
  "Daemon/ListProjects": Page<Project>;
  "Daemon/RegisterProject": Project;
  "Board/GetStatus": Status;
  "Board/ListEvents": Page<Happening>;
  "Peers/ListPeers": Page<Peer>;
  "Locks/ListLocks": Page<Hold>;
  "Locks/Release": unknown;
  "Locks/TakeOverLock": unknown;
  "Tasks/ListTasks": Page<Task>;
  "Tasks/GetTask": Task;
  "Tasks/CreateTask": Task;
  "Tasks/DispatchTask": { task: Task };
  "Mail/Inbox": Page<Mail>;
  "Mail/ListMessages": Page<Mail>;
  "Mail/GetMessage": Mail;
  "Mail/Send": Mail;
  "Mail/Ack": unknown;
  "Mail/ListHandoffs": Page<Handoff>;
  "Terminals/ListTerminals": Page<Pane>;
  "Terminals/StartTerminal": Pane;
  "Terminals/StopTerminal": Pane;
  "Sync/GetSyncStatus": SyncStatus;
  "Sync/ListConflicts": Page<Conflict>;
  "Data/CollectGarbage": Garbage;
};
