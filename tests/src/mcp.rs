//! Plays an agent CLI's side of MCP.

use serde_json::{Value, json};

use crate::{Process, World};

/// A running `hccctl mcp` that has been initialized.
pub struct McpServer(pub Process);

impl McpServer {
    pub fn start(world: &World) -> Self {
        let mut server = Self(Process::piped(&mut world.hccctl("mcp")));
        let hello = json!({
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": {"name": "test", "version": "1"},
        });
        assert_eq!(server.ask("initialize", hello)["result"]["serverInfo"]["name"], "hcc");
        server.0.write_line(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}).to_string());
        server
    }

    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        self.0.write_line(&json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string());
        serde_json::from_str(&self.0.read_line()).unwrap()
    }

    /// Calls a tool as the Codex session `s`.
    pub fn call(&mut self, tool: &str, arguments: Value) -> Result<String, String> {
        let reply = self.ask("tools/call", json!({"name": tool, "arguments": arguments, "_meta": {"sessionId": "s"}}));
        let text =
            reply["result"]["content"][0]["text"].as_str().or(reply["error"]["message"].as_str()).unwrap().to_owned();
        if reply["result"]["isError"] == false { Ok(text) } else { Err(text) }
    }
}
