//! Adds a marked block of hcc's lines to a shell script, and removes it.

use super::{Edited, Patch};

const BEGIN: &str = "# >>> hcc >>>";
const END: &str = "# <<< hcc <<<";

/// The lines that hcc puts between its two markers in a script.
pub struct Lines {
    pub label: &'static str,
    pub lines: String,
    /// If true, the block goes right after the `#!` line, so that no `exit` comes before it. Otherwise it goes last, so
    /// that nothing undoes it.
    pub first: bool,
}

impl Patch for Lines {
    fn label(&self) -> &'static str {
        self.label
    }

    fn blank(&self) -> &'static str {
        if self.first { "#!/bin/sh\n" } else { "" }
    }

    fn added_to(&self, text: &str) -> Edited<String> {
        let block = format!("{BEGIN}\n{}\n{END}\n", self.lines);
        if text.contains(&block) {
            return Ok(text.into());
        }
        let text = self.removed_from(text)?;
        let at = match text.find('\n') {
            Some(end) if self.first && text.starts_with("#!") => end + 1,
            _ if self.first && !text.starts_with("#!") => 0,
            _ => text.len(),
        };
        let (before, after) = text.split_at(at);
        Ok(format!("{before}{}{block}{after}", if before.is_empty() || before.ends_with('\n') { "" } else { "\n" }))
    }

    fn removed_from(&self, text: &str) -> Edited<String> {
        let Some((before, rest)) = text.split_once(BEGIN) else { return Ok(text.into()) };
        let (_, after) = rest.split_once(END).ok_or(format!("it has the line `{BEGIN}` without `{END}`"))?;
        Ok(format!("{before}{}", after.split_once('\n').map_or("", |(_, following)| following)))
    }
}
