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
const PASSED_VARIABLES: [&str; 7] =
    ["HCC_HOME", "HCC_TOKEN", "HCC_NO_AUTOSTART", "HCC_PEER", "HCC_ROOT", "XDG_DATA_HOME", "XDG_CONFIG_HOME"];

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
}

impl JsonServer {
    pub fn new(program: &str, dialect: Dialect) -> Self {
        Self { program: program.into(), dialect }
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
        if !self.entry(text)?.needs_writing()? {
            return Ok(text.into());
        }
        let added = edit(text, |settings| {
            let servers = settings.object_value_or_create("mcpServers").ok_or("\"mcpServers\" is not an object")?;
            match servers.object_value(NAME).and_then(|entry| entry.get("command")) {
                Some(command) => command.set_value(input(&json!(self.program))),
                None => drop(servers.append(NAME, input(&json!({"command": self.program, "args": ["mcp"]})))),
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
        if !entry.needs_writing()? {
            return Ok(text.into());
        }
        let mut without_heading = Table::new();
        without_heading.set_implicit(true);
        let servers = document.entry("mcp_servers").or_insert(Item::Table(without_heading));
        let servers = servers.as_table_like_mut().ok_or("mcp_servers is not a table")?;
        if let Some(entry) = servers.get_mut(NAME) {
            entry["command"] = value(&self.program);
        } else {
            let fields = [
                ("command", value(&self.program)),
                ("args", value(Array::from_iter(["mcp"]))),
                ("env_vars", value(Array::from_iter(PASSED_VARIABLES))),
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
    fn another_server_of_that_name_is_left_alone() {
        let (patch, text) = (TomlServer::new("/bin/hccctl"), "[mcp_servers.hcc]\nurl = 'x'\n");
        assert!(patch.added_to(text).unwrap_err().contains("another"));
        assert_eq!(patch.removed_from(text).unwrap(), text);
    }
}
