//! Adds hcc's hooks to the text of a settings file, and takes them out. The rest of the text stays as it is.

use std::path::Path;

use jsonc_parser::{
    ParseOptions,
    cst::{CstInputValue, CstObject, CstRootNode},
};
use serde_json::{Value, json};

use super::Subscription;

/// Well above the second that a hook allows itself.
const TIMEOUT_SEC: u32 = 5;
const BOM: char = '\u{feff}';

pub struct Entries {
    pub command: String,
    pub subscriptions: &'static [Subscription],
}

/// Errors say what is wrong with the text.
type Edited<T> = Result<T, String>;

impl Entries {
    /// Whether the text has each of these hooks and no other of hcc's.
    pub fn are_in(&self, text: &str) -> Edited<bool> {
        let settings = parse(text)?;
        let has = |subscription: &Subscription| {
            settings["hooks"][subscription.event]
                .as_array()
                .is_some_and(|groups| groups.contains(&self.group(subscription)))
        };
        Ok(self.subscriptions.iter().all(has) && self.count_in(&settings) == self.subscriptions.len())
    }

    pub fn any_in(&self, text: &str) -> Edited<bool> {
        Ok(self.count_in(&parse(text)?) > 0)
    }

    pub fn added_to(&self, text: &str) -> Edited<String> {
        if self.are_in(text)? {
            return Ok(text.into());
        }
        let added = edit(&self.removed_from(text)?, |settings| {
            let events = settings.object_value_or_create("hooks").ok_or("\"hooks\" is not an object")?;
            for subscription in self.subscriptions {
                let groups = events.array_value_or_create(subscription.event);
                groups
                    .ok_or(format!("\"{}\" is not a list", subscription.event))?
                    .append(input(&self.group(subscription)));
            }
            Ok(())
        })?;
        // Of two equal keys a provider reads the last, and the first was edited.
        if self.are_in(&added)? { Ok(added) } else { Err("\"hooks\", or an event in it, occurs twice".into()) }
    }

    /// A group, an event or `hooks` itself goes too if hcc's hook was all it held.
    pub fn removed_from(&self, text: &str) -> Edited<String> {
        if !self.any_in(text)? {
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

    fn group(&self, subscription: &Subscription) -> Value {
        let hooks = json!([{"type": "command", "command": self.command, "timeout": TIMEOUT_SEC}]);
        match subscription.matcher {
            Some(matcher) => json!({"matcher": matcher, "hooks": hooks}),
            None => json!({"hooks": hooks}),
        }
    }

    fn count_in(&self, settings: &Value) -> usize {
        let events = settings["hooks"].as_object().into_iter().flat_map(|events| events.values());
        let groups = events.filter_map(Value::as_array).flatten();
        groups.filter_map(|group| group["hooks"].as_array()).flatten().filter(|hook| self.is_own(hook)).count()
    }

    /// Also one that an hccctl in another place installed.
    fn is_own(&self, hook: &Value) -> bool {
        let Some(command) = hook["command"].as_str() else { return false };
        let (words, own) = (shlex::split(command).unwrap_or_default(), shlex::split(&self.command).unwrap_or_default());
        command == self.command
            || words
                .split_first()
                .is_some_and(|(program, args)| Path::new(program).ends_with("hccctl") && Some(args) == own.get(1..))
    }
}

/// Strictly, as the providers do: a file that they cannot read must not look fine here.
fn parse(text: &str) -> Edited<Value> {
    let text = text.trim_start_matches(BOM);
    let settings = if text.trim().is_empty() {
        json!({})
    } else {
        serde_json::from_str(text).map_err(|error| error.to_string())?
    };
    if settings.is_object() { Ok(settings) } else { Err("it does not hold a JSON object".into()) }
}

fn edit(text: &str, change: impl FnOnce(&CstObject) -> Edited<()>) -> Edited<String> {
    let json = text.trim_start_matches(BOM);
    let tree = CstRootNode::parse(json, &ParseOptions::default()).map_err(|error| error.to_string())?;
    change(&tree.object_value_or_set())?;
    Ok(format!("{}{tree}", &text[..text.len() - json.len()]))
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => CstInputValue::Bool(*value),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.iter().map(|(name, value)| (name.clone(), input(value))).collect())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entries(program: &str) -> Entries {
        Entries {
            command: format!("{program} hook --provider claude"),
            subscriptions: &[
                Subscription { event: "Stop", matcher: None },
                Subscription { event: "PreToolUse", matcher: Some("Edit") },
            ],
        }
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
        let entries = entries("'/my bin/hccctl'");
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
        let left = parse(&entries("hccctl").removed_from(text).unwrap()).unwrap();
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
