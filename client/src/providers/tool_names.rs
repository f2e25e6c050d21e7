//! Reads a tool call by the names that its provider gives to tools and arguments.

use std::collections::HashMap;

use hcc_proto::pb::Effect;
use serde_json::value::RawValue;

use super::{
    patch::patched_files,
    tools::{Action, ShellCall, edit, write},
};

/// A provider's names for its tools and their arguments. Each list is separated by `|`.
pub struct ToolNames {
    /// The tools that change or write one file.
    pub edit: &'static str,
    pub read: &'static str,
    /// The tools that run the shell line in their argument `command`.
    pub shell: &'static str,
    /// The tools that write no file themselves. A name that ends in `*` matches as a prefix.
    pub harmless: &'static str,
    /// How the names of hcc's own MCP tools start.
    pub own_prefix: &'static str,
    /// The arguments with a file's path, its whole new content, the text to replace and the text to put there.
    pub path: &'static str,
    pub content: &'static str,
    pub old: &'static str,
    pub new: &'static str,
    /// The argument with a shell line's directory.
    pub dir: &'static str,
    /// The argument of `apply_patch` with its patch.
    pub patch: &'static str,
}

impl ToolNames {
    /// No tools, and the arguments as Claude Code names them.
    pub const USUAL: Self = Self {
        edit: "",
        read: "",
        shell: "",
        harmless: "",
        own_prefix: "mcp__hcc__",
        path: "file_path|notebook_path",
        content: "content",
        old: "old_string",
        new: "new_string",
        dir: "",
        patch: "command",
    };

    /// Describes a call of a tool that edits, reads or runs a shell line. Returns `None` for any other tool.
    pub fn describe(&self, tool: &str, input: &RawValue, is_before: bool) -> serde_json::Result<Option<Action>> {
        let is_one_of = |tools: &str| tools.split('|').any(|listed| listed == tool);
        if ![self.edit, self.read, self.shell, "apply_patch"].into_iter().any(is_one_of) {
            return Ok(None);
        }
        let arguments: HashMap<String, &RawValue> = serde_json::from_str(input.get())?;
        let text = |names: &str| -> serde_json::Result<Option<String>> {
            let found = names.split('|').filter(|name| !name.is_empty()).find_map(|name| arguments.get(name));
            found.map_or(Ok(None), |raw| serde_json::from_str(raw.get()))
        };
        Ok(Some(if is_one_of(self.shell) {
            Action::Shell(ShellCall { command: text("command")?.unwrap_or_default(), dir_path: text(self.dir)? })
        } else if is_one_of(self.read) || (is_one_of(self.edit) && text("command")?.as_deref() == Some("view")) {
            Action::Read(Vec::from_iter(text(self.path)?))
        } else if is_one_of(self.edit) {
            let (content, old, new) = (text(self.content)?, text(self.old)?, text(self.new)?);
            let path = text(self.path)?.ok_or_else(|| serde::de::Error::custom(format!("{tool} names no file")))?;
            Action::Edit(vec![match content {
                Some(content) => write(path, &content, is_before),
                None => edit(path, Effect::Patch, &old.unwrap_or_default(), &new.unwrap_or_default()),
            }])
        } else {
            Action::Edit(patched_files(&text(self.patch)?.ok_or_else(|| serde::de::Error::missing_field(self.patch))?))
        }))
    }

    /// Tells from its name alone what any other tool does.
    pub fn action_of(&self, name: &str) -> Action {
        let matches = |listed: &str| listed.strip_suffix('*').map_or(listed == name, |prefix| name.starts_with(prefix));
        match name.strip_prefix(self.own_prefix) {
            Some(own) if own.starts_with("lock") => Action::Lock,
            None if !self.harmless.split('|').any(matches) => Action::Unknown,
            _ => Action::Harmless,
        }
    }
}
