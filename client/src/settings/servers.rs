//! Adds hcc's MCP server to a provider's settings, and removes it. An update keeps what the user added to the entry.

use std::path::Path;

use serde_json::json;
use toml_edit::{Array, DocumentMut, Item, Table, value};

use super::{
    Dialect, Edited, Patch,
    json::{BOM, edit, input},
};

const NAME: &str = "hcc";
/// The variables to list for Codex, which passes hcc's variables to an MCP server only if its entry names them.
const PASSED_VARIABLES: [&str; 11] = [
    "HCC_HOME",
    "HCC_TOKEN",
    "HCC_NO_AUTOSTART",
    "HCC_PEER",
    "HCC_ROOT",
    "XDG_DATA_HOME",
    "XDG_CONFIG_HOME",
    "HCC_RUNTIME_URL",
    "HCC_RUNTIME_CA",
    "HCC_CONTEXT",
    "HCC_PROJECT",
];
const TOKEN: &str = "HCC_TOKEN";

/// What the settings hold under the name of hcc's server.
#[derive(PartialEq)]
enum Entry {
    Absent,
    Current,
    /// The entry names an `hccctl` in another place.
    Moved,
    /// The entry is some other server with the same name.
    Foreign,
}

impl Entry {
    /// Classifies an entry by its command. `command` is `None` if there is no entry, and `Some(None)` if the entry has
    /// no command.
    fn of(command: Option<Option<&str>>, program: &str) -> Self {
        match command {
            None => Self::Absent,
            Some(Some(command)) if command == program => Self::Current,
            Some(Some(command)) if Path::new(command).ends_with("hccctl") => Self::Moved,
            Some(_) => Self::Foreign,
        }
    }

    fn needs_writing(self) -> Edited<bool> {
        if self == Self::Foreign {
            Err(format!("it has another MCP server named {NAME}"))
        } else {
            Ok(self != Self::Current)
        }
    }

    fn is_own(&self) -> bool {
        matches!(self, Self::Current | Self::Moved)
    }
}

/// The MCP server's entry in JSON settings, as Claude Code and most others have them.
pub struct JsonServer {
    program: String,
    dialect: Dialect,
    names_token: bool,
}

impl JsonServer {
    pub fn new(program: &str, dialect: Dialect) -> Self {
        Self { program: program.into(), dialect, names_token: false }
    }

    /// Makes the entry name the token's variable, for a provider that otherwise withholds what looks like a secret.
    pub fn naming_the_token(self) -> Self {
        Self { names_token: true, ..self }
    }

    fn entry(&self, text: &str) -> Edited<Entry> {
        Ok(Entry::of(
            self.dialect.parse(text)?["mcpServers"].get(NAME).map(|entry| entry["command"].as_str()),
            &self.program,
        ))
    }
}

impl Patch for JsonServer {
    fn label(&self) -> &'static str {
        "MCP server"
    }

    fn blank(&self) -> &'static str {
        "{}\n"
    }

    fn added_to(&self, text: &str) -> Edited<String> {
        let lacks_token = self.names_token && self.dialect.parse(text)?["mcpServers"][NAME]["env"][TOKEN].is_null();
        if !self.entry(text)?.needs_writing()? && !lacks_token {
            return Ok(text.into());
        }
        let added = edit(text, |settings| {
            let servers = settings.object_value_or_create("mcpServers").ok_or("\"mcpServers\" is not an object")?;
            match servers.object_value(NAME).and_then(|entry| entry.get("command")) {
                Some(command) => command.set_value(input(&json!(self.program))),
                None => drop(servers.append(NAME, input(&json!({"command": self.program, "args": ["mcp"]})))),
            }
            if lacks_token {
                let variables = servers.object_value(NAME).and_then(|entry| entry.object_value_or_create("env"));
                variables.ok_or("\"env\" is not an object")?.append(TOKEN, input(&json!(format!("${TOKEN}"))));
            }
            Ok(())
        })?;
        if self.entry(&added)? == Entry::Current { Ok(added) } else { Err("\"mcpServers\" occurs twice".into()) }
    }

    fn removed_from(&self, text: &str) -> Edited<String> {
        if !self.entry(text)?.is_own() {
            return Ok(text.into());
        }
        edit(text, |settings| {
            let others = settings.object_value("mcpServers").filter(|servers| servers.properties().len() > 1);
            others
                .map_or_else(|| settings.get("mcpServers"), |servers| servers.get(NAME))
                .into_iter()
                .for_each(|entry| entry.remove());
            Ok(())
        })
    }
}

/// The MCP server's entry in Codex's `config.toml`.
pub struct TomlServer {
    program: String,
}

impl TomlServer {
    pub fn new(program: &str) -> Self {
        Self { program: program.into() }
    }

    fn parse(&self, text: &str) -> Edited<(DocumentMut, Entry)> {
        let document: DocumentMut =
            text.trim_start_matches(BOM).parse().map_err(|error: toml_edit::TomlError| error.to_string())?;
        let entry = document.get("mcp_servers").and_then(|servers| servers.get(NAME));
        let entry = Entry::of(entry.map(|entry| entry.get("command")?.as_str()), &self.program);
        Ok((document, entry))
    }
}

/// Returns the document's text with the byte-order mark and line ends of `original`, which the library drops.
fn saved_like(original: &str, document: &DocumentMut) -> String {
    let text = if original.contains("\r\n") {
        document.to_string().replace("\r\n", "\n").replace('\n', "\r\n")
    } else {
        document.to_string()
    };
    original.chars().take_while(|c| *c == BOM).chain(text.chars()).collect()
}

impl Patch for TomlServer {
    fn label(&self) -> &'static str {
        "MCP server"
    }

    fn blank(&self) -> &'static str {
        ""
    }

    fn added_to(&self, text: &str) -> Edited<String> {
        let (mut document, entry) = self.parse(text)?;
        let listed = document.get("mcp_servers").and_then(|servers| servers.get(NAME)?.get("env_vars")?.as_array());
        let mut variables = listed.cloned().unwrap_or_default();
        let missing = Vec::from_iter(
            PASSED_VARIABLES.into_iter().filter(|name| !variables.iter().any(|it| it.as_str() == Some(name))),
        );
        if !entry.needs_writing()? && missing.is_empty() {
            return Ok(text.into());
        }
        variables.extend(missing);
        let mut without_heading = Table::new();
        without_heading.set_implicit(true);
        let servers = document.entry("mcp_servers").or_insert(Item::Table(without_heading));
        let servers = servers.as_table_like_mut().ok_or("mcp_servers is not a table")?;
        if let Some(entry) = servers.get_mut(NAME) {
            entry["command"] = value(&self.program);
            entry["env_vars"] = value(variables);
        } else {
            let fields = [
                ("command", value(&self.program)),
                ("args", value(Array::from_iter(["mcp"]))),
                ("env_vars", value(variables)),
            ];
            servers.insert(NAME, Item::Table(Table::from_iter(fields)));
        }
        Ok(saved_like(text, &document))
    }

    fn removed_from(&self, text: &str) -> Edited<String> {
        let (mut document, entry) = self.parse(text)?;
        if !entry.is_own() {
            return Ok(text.into());
        }
        document["mcp_servers"].as_table_like_mut().and_then(|servers| servers.remove(NAME));
        Ok(saved_like(text, &document))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn round_trip(patch: impl Fn(&str) -> Box<dyn Patch>, text: &str) {
        let added = patch("/new/hccctl").added_to(&patch("/old/hccctl").added_to(text).unwrap()).unwrap();
        assert!(added.contains("/new/hccctl") && !added.contains("/old/"), "{added}");
        assert_eq!(patch("/new/hccctl").added_to(&added).unwrap(), added);
        assert_eq!(patch("/new/hccctl").removed_from(&added).unwrap(), text);
    }

    #[test]
    fn toml_comes_back_as_it_was() {
        let text = "# mine\nmodel = 'x' # why\n\n[mcp_servers.other]\ncommand = \"o\"\n\n[tui]\na = 1\n";
        for text in [text, &format!("{BOM}{}", text.replace('\n', "\r\n")), "model = 'x'\n", ""] {
            round_trip(|program| Box::new(TomlServer::new(program)), text);
        }
    }

    #[test]
    fn json_comes_back_as_it_was() {
        for text in ["{\n  // mine\n  \"a\": 1\n}\n", "{\n  \"mcpServers\": {\n    \"other\": {}\n  }\n}"] {
            round_trip(|program| Box::new(JsonServer::new(program, Dialect::WithComments)), text);
        }
    }

    #[test]
    fn an_older_entry_gets_the_variables_for_a_remote_daemon_and_keeps_the_users() {
        let toml = "[mcp_servers.hcc]\ncommand = '/bin/hccctl'\nenv_vars = ['MINE', 'HCC_TOKEN']\n";
        let added = TomlServer::new("/bin/hccctl").added_to(toml).unwrap();
        assert_eq!(["MINE", "HCC_TOKEN", "HCC_RUNTIME_URL"].map(|name| added.matches(name).count()), [1; 3]);
        let json = r#"{"mcpServers": {"hcc": {"command": "/bin/hccctl", "env": {"MINE": "x"}}}}"#;
        let added = JsonServer::new("/bin/hccctl", Dialect::Strict).naming_the_token().added_to(json).unwrap();
        let variables = Dialect::Strict.parse(&added).unwrap()["mcpServers"][NAME]["env"].take();
        assert_eq!(variables, json!({"MINE": "x", "HCC_TOKEN": "$HCC_TOKEN"}));
    }

    #[test]
    fn another_server_of_that_name_is_left_alone() {
        let (patch, text) = (TomlServer::new("/bin/hccctl"), "[mcp_servers.hcc]\nurl = 'x'\n");
        assert!(patch.added_to(text).unwrap_err().contains("another"));
        assert_eq!(patch.removed_from(text).unwrap(), text);
    }
}
