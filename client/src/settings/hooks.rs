//! Adds hcc's hooks to a provider's JSON settings, and removes them.

use std::path::Path;

use hcc_proto::text::shell_word;
use serde_json::{Value, json};

use super::{
    Dialect, Edited, Patch,
    json::{edit, input},
};
use crate::output::with;

/// The hooks that hcc installs for one provider.
pub struct Hooks {
    command: String,
    ending: &'static str,
    /// The timeout in the provider's own unit. It is well above the one second that a hook allows itself.
    timeout: u32,
    dialect: Dialect,
    /// The hook groups to install, each with the name of its event.
    groups: Vec<(&'static str, Value)>,
}

impl Hooks {
    pub fn new(program: &str, provider: &str, timeout: u32, dialect: Dialect) -> Self {
        Self {
            command: format!("{} hook --provider {provider}", shell_word(program)),
            ending: "",
            timeout,
            dialect,
            groups: Vec::new(),
        }
    }

    /// Makes the hooks that follow exit 0 even if the program is gone, for a provider that takes a failure for a
    /// denial.
    pub fn always_succeeding(self) -> Self {
        Self { ending: " || true", ..self }
    }

    /// Adds a hook for each of `events`.
    pub fn on(mut self, events: &[&'static str]) -> Self {
        let group = json!({"hooks": [self.hook()]});
        self.groups.extend(events.iter().map(|event| (*event, group.clone())));
        self
    }

    /// Adds a hook that runs only when `matcher` matches, for example the name of a tool.
    pub fn on_match(mut self, event: &'static str, matcher: &str) -> Self {
        self.groups.push((event, json!({"matcher": matcher, "hooks": [self.hook()]})));
        self
    }

    /// Adds a waker for each of `events`. `fields` are the settings that make the provider run it in the background.
    pub fn with_waker(mut self, events: &[&'static str], fields: &Value) -> Self {
        let waker = with(with(self.hook(), json!({"command": format!("{} --wake", self.command)})), fields.clone());
        self.groups.extend(events.iter().map(|event| (*event, json!({"hooks": [waker]}))));
        self
    }

    fn hook(&self) -> Value {
        json!({"type": "command", "command": format!("{}{}", self.command, self.ending), "timeout": self.timeout})
    }

    /// Returns whether the text has each of these hooks and no other of hcc's.
    fn are_in(&self, text: &str) -> Edited<bool> {
        let settings = self.dialect.parse(text)?;
        let has = |(event, group): &(&str, Value)| {
            settings["hooks"][event].as_array().is_some_and(|groups| groups.contains(group))
        };
        Ok(self.groups.iter().all(has) && self.count_in(&settings) == self.groups.len())
    }

    /// Counts hcc's hooks in the settings.
    fn count_in(&self, settings: &Value) -> usize {
        let events = settings["hooks"].as_object().into_iter().flat_map(|events| events.values());
        let groups = events.filter_map(Value::as_array).flatten();
        groups.filter_map(|group| group["hooks"].as_array()).flatten().filter(|hook| self.is_own(hook)).count()
    }

    /// Returns whether a hook is hcc's for this provider, even if it names an `hccctl` in another place.
    fn is_own(&self, hook: &Value) -> bool {
        let words = shlex::split(hook["command"].as_str().unwrap_or_default()).unwrap_or_default();
        let own = shlex::split(&self.command).unwrap_or_default();
        words.split_first().zip(own.split_first()).is_some_and(
            |((program, arguments), (own_program, own_arguments))| {
                (program == own_program || Path::new(program).ends_with("hccctl"))
                    && arguments.starts_with(own_arguments)
            },
        )
    }
}

impl Patch for Hooks {
    fn label(&self) -> &'static str {
        "hooks"
    }

    fn blank(&self) -> &'static str {
        "{}\n"
    }

    /// Appends the hooks after the user's, because Codex's trust in a hook depends on its position.
    fn added_to(&self, text: &str) -> Edited<String> {
        if self.are_in(text)? {
            return Ok(text.into());
        }
        let added = edit(&self.removed_from(text)?, |settings| {
            let events = settings.object_value_or_create("hooks").ok_or("\"hooks\" is not an object")?;
            for (event, group) in &self.groups {
                events.array_value_or_create(event).ok_or(format!("\"{event}\" is not a list"))?.append(input(group));
            }
            Ok(())
        })?;
        // If a key occurs twice, the edit changed the first but a provider reads the last.
        if self.are_in(&added)? { Ok(added) } else { Err("\"hooks\", or an event in it, occurs twice".into()) }
    }

    /// Removes hcc's hooks. A group, an event or `hooks` itself is removed too if it held nothing else.
    fn removed_from(&self, text: &str) -> Edited<String> {
        if self.count_in(&self.dialect.parse(text)?) == 0 {
            return Ok(text.into());
        }
        edit(text, |settings| {
            let Some(events) = settings.object_value("hooks") else { return Ok(()) };
            for event in events.properties() {
                let Some(groups) = event.array_value() else { continue };
                for group in groups.elements() {
                    let Some(hooks) = group.as_object().and_then(|group| group.array_value("hooks")) else { continue };
                    let mut own = hooks.elements();
                    own.retain(|hook| hook.to_serde_value().is_some_and(|hook| self.is_own(&hook)));
                    if own.is_empty() || own.len() < hooks.elements().len() {
                        own.into_iter().for_each(|hook| hook.remove());
                    } else if groups.elements().len() > 1 {
                        group.remove();
                    } else if events.properties().len() > 1 {
                        event.clone().remove();
                    } else if let Some(all) = settings.get("hooks") {
                        all.remove();
                    }
                }
            }
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::{super::json::BOM, *};

    fn entries(program: &str) -> Hooks {
        Hooks::new(program, "claude", 5, Dialect::Strict)
            .on(&["Stop"])
            .on_match("PreToolUse", "Edit")
            .with_waker(&["Stop"], &json!({}))
    }

    const USERS: &str = r#"{
    "zeta": 1.50,
    "hooks": {
        "Stop": [
            { "hooks": [{ "type": "command", "command": "other hook --provider claude" }] }
        ]
    },
    "alpha": "\u00e9 指南"
}
"#;

    #[test]
    fn adding_is_idempotent_and_removing_gives_the_text_back() {
        let entries = entries("/my bin/hccctl");
        for text in
            [USERS.to_owned(), USERS.replace('\n', "\r\n"), format!("{BOM}{USERS}"), USERS.replace("    ", "\t")]
        {
            let added = entries.added_to(&text).unwrap();
            assert!(entries.are_in(&added).unwrap());
            assert_eq!(added.contains("\r\n"), added.matches('\n').count() == added.matches("\r\n").count());
            assert_eq!(entries.added_to(&added).unwrap(), added);
            assert_eq!(entries.removed_from(&added).unwrap(), text);
        }
    }

    #[test]
    fn hooks_of_a_moved_program_are_replaced() {
        let moved = entries("/new/hccctl").added_to(&entries("/old/hccctl").added_to(USERS).unwrap()).unwrap();
        assert_eq!(moved, entries("/new/hccctl").added_to(USERS).unwrap());
    }

    #[test]
    fn a_users_hook_in_our_group_stays() {
        let text =
            r#"{"hooks":{"Stop":[{"hooks":[{"command":"/x/hccctl hook --provider claude"},{"command":"mine"}]}]}}"#;
        let left = Dialect::Strict.parse(&entries("hccctl").removed_from(text).unwrap()).unwrap();
        assert_eq!(left, json!({"hooks": {"Stop": [{"hooks": [{"command": "mine"}]}]}}));
    }

    #[test]
    fn what_cannot_be_edited_safely_is_refused_with_the_cause() {
        for (text, cause) in [
            ("{\n  \"a\": 1,\n}", "line 3"),
            ("// note\n{}", "line 1"),
            ("[]", "JSON object"),
            (r#"{"hooks": []}"#, "not an object"),
            (r#"{"hooks": {"Stop": {}}}"#, "not a list"),
            (r#"{"hooks": {}, "hooks": {}}"#, "twice"),
        ] {
            let error = entries("hccctl").added_to(text).unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
