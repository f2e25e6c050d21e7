//! Writes a file that is all hcc's into a folder from which a provider loads every file, and removes it.

use super::{Edited, Patch};

pub struct OwnFile {
    pub label: &'static str,
    pub text: String,
    /// A part of the text that every version has. A file without it is somebody else's.
    pub mark: &'static str,
}

impl Patch for OwnFile {
    fn label(&self) -> &'static str {
        self.label
    }

    fn blank(&self) -> &'static str {
        ""
    }

    fn added_to(&self, text: &str) -> Edited<String> {
        if self.removed_from(text)?.trim().is_empty() {
            Ok(self.text.clone())
        } else {
            Err("hcc did not write it".into())
        }
    }

    fn removed_from(&self, text: &str) -> Edited<String> {
        Ok(if text.contains(self.mark) { "" } else { text }.into())
    }
}
