// The daemon's replies, as far as the page reads them. `proto/hcc/v1` defines and explains each field.

export type Maybe<T> = T | null | undefined;
export type List<Row> = { rows: Row[]; next: string };

export type Session = { scope: "read" | "agent" | "admin"; kinds: string[]; node: string; records_changes: boolean };

export type Project = { id: string; name: string; root: Maybe<string>; roots: string[]; missing_roots: string[] };

export type Status = {
  root: string;
  clock_grace_active: boolean;
  tasks: { status: string; n: number }[];
  changes: Maybe<{ warnings: string[] }>;
};

export type Need = {
  project: string;
  project_id: string;
  peer: Maybe<string>;
  reason: string;
  detail: Maybe<string>;
  since: number;
  task_id: Maybe<number>;
  message_id: Maybe<number>;
};
export type Needs = { rows: Need[]; count: number; warnings: string[] };

export type Peer = {
  id: string;
  node: string;
  kind: string;
  role: Maybe<string>;
  worktree: Maybe<string>;
  branch: Maybe<string>;
  status: string;
  last_seen_at: number;
  evidence_state: string;
  evidence_reason: string;
  attention: Maybe<{ reason: string; since: number }>;
  task?: { id: number; title: string };
};

export type Lock = {
  resource: string;
  form: "file" | "directory" | "glob" | "name";
  scope: string;
  owner: string;
  node: string;
  task_id: Maybe<number>;
  reason: Maybe<string>;
  created_at: number;
  shared: boolean;
  provisional: boolean;
  evidence_state: string;
  kind: "lock" | "claim";
  waiters: string[];
};

export type PlanEntry = { id: number; title: string; status: string; parent_id: Maybe<number>; after: number[] };

export type Task = PlanEntry & {
  body: string;
  assignee: Maybe<string>;
  owner: Maybe<string>;
  team_role: Maybe<string>;
  priority: number;
  created_by: string;
  created_at: number;
  updated_at: number;
  completed_at: Maybe<number>;
  ready: boolean;
  provisional: boolean;
  summary: Maybe<string>;
  results: { id: number; summary: string }[];
  owner_evidence_state?: Maybe<string>;
};

export type Message = {
  id: number;
  sender: string;
  recipient: string;
  task_id: Maybe<number>;
  kind: string;
  body: string;
  thread_id: Maybe<number>;
  created_at: number;
  unread?: boolean;
  is_cut?: boolean;
};

export type Handoff = {
  id: number;
  task_id: Maybe<number>;
  from_peer: string;
  to_peer: Maybe<string>;
  summary: string;
  changed_files: string[];
  tests: string[];
  risks: string[];
  created_at: number;
  is_cut?: boolean;
};

export type BoardEvent = {
  id: number;
  type: string;
  actor: Maybe<string>;
  task_id: Maybe<number>;
  payload: string;
  created_at: number;
};

export type Hit = {
  kind: "task" | "message" | "handoff" | "note";
  id: Maybe<number>;
  key: Maybe<string>;
  author: string;
  snippet: string;
  created_at: number;
};

export type Change = {
  id: number;
  path: string;
  tree: string;
  kind: string;
  author: Maybe<string>;
  subagent: Maybe<string>;
  certainty: string;
  candidates: string[];
  tool: Maybe<string>;
  command: Maybe<string>;
  task_id: Maybe<number>;
  added: number;
  removed: number;
  created_at: number;
};

export type Patch = { patch: string; too_large: string[] };

export type Recovery = {
  files: { path: string; tree: string; kind: string; is_still_staged: boolean }[];
  left_out: Change[];
  digest: string;
};

export type Commit = {
  commit: Maybe<string>;
  branch: Maybe<string>;
  files: { path: string; kind: string; partial: boolean }[];
  left_out: string[];
  changed_by_hooks: { path: string }[];
  unstaged: { path: string; blob: string }[];
  digest: string;
};

export type MergeConflict = {
  path: string;
  peers: string[];
  branches: string[];
  lines: { first: number; last: number }[];
  kind: string;
  diff: Maybe<string>;
};

export type Terminal = {
  id: string;
  peer_id: string;
  kind: string;
  status: "running" | "detached" | "exited" | "killed";
  type: "managed" | "attached";
  warning: Maybe<string>;
};

export type SyncStatus = {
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

export type SyncRow = {
  id: number;
  table: string;
  key: string[];
  values: string;
  reason: string;
  created_at: number;
  project: Maybe<string>;
  project_id: Maybe<string>;
  task_id: Maybe<number>;
};

export type ClusterStatus = {
  joined: boolean;
  connected: boolean;
  node: string;
  address: Maybe<string>;
  last_error: Maybe<string>;
  hosts: { name: string; state: string }[];
  projects: { id: string; name: string; state: string; backlog: number; last_error: Maybe<string> }[];
  losses: number;
};

export type GarbageReport = {
  categories: Record<string, { deleted: number; protected: number; deferred: number; reasons: Record<string, number> }>;
  cutoff: number;
  started_at_ms: number;
};

/** What a reply says about telling a task's assignee. */
export type Assignment = { assignee_joined: Maybe<boolean>; wake: Maybe<string> };

/** The reply of each method. */
export type Replies = {
  "Board/GetNote": { key: string; value: string; updated_by: string; updated_at: number };
  "Board/GetStatus": Status;
  "Board/ListEvents": List<BoardEvent>;
  "Board/Search": List<Hit>;
  "Changes/DiffWork": Patch;
  "Changes/ListChanges": List<Change>;
  "Changes/ListMergeConflicts": { conflicts: MergeConflict[]; warnings: string[] }[];
  "Changes/RestoreChange": Recovery;
  "Changes/ShowChange": Patch;
  "Changes/UndoChanges": Recovery;
  "Cluster/GetClusterStatus": ClusterStatus;
  "Console/Commit": Commit;
  "Daemon/ListProjects": List<Project>;
  "Daemon/RegisterProject": Project;
  "Data/CollectGarbage": GarbageReport;
  "Locks/ListLocks": List<Lock>;
  "Locks/Release": { released: boolean; resource: string };
  "Locks/TakeOverLock": Lock;
  "Mail/Ack": { id: number };
  "Mail/GetMessage": Message;
  "Mail/ListHandoffs": List<Handoff>;
  "Mail/ListMessages": List<Message>;
  "Mail/Send": Message & { recipients: number; wake: Maybe<string> };
  "Peers/GetPeer": Peer;
  "Peers/ListPeers": List<Peer>;
  "Sync/GetSyncStatus": SyncStatus;
  "Sync/ListConflicts": List<SyncRow>;
  "Tasks/ApproveTask": Task;
  "Tasks/CreateTask": Task & Assignment;
  "Tasks/DispatchTask": Assignment & { task: Task; target: string; blocked_by_task: Maybe<number> };
  "Tasks/EditTask": Task;
  "Tasks/GetPlan": { tasks: PlanEntry[]; is_partial: boolean };
  "Tasks/GetTask": Task;
  "Tasks/ListTasks": List<Task>;
  "Tasks/RejectTask": Task;
  "Tasks/ReopenTask": Task;
  "Tasks/UpdateTask": Task;
  "Terminals/GetTerminal": Terminal;
  "Terminals/ListTerminals": List<Terminal>;
  "Terminals/StartTerminal": Terminal;
  "Terminals/StopTerminal": Terminal;
  "Terminals/TailTerminal": { text: string; exit_code: Maybe<number> };
};
export type Method = keyof Replies;
