//! Finds the files that a patch in Codex's `apply_patch` format changes.

use hcc_proto::{pb, pb::Effect};

use super::tools;

const HEADERS: [(&str, Effect); 3] =
    [("*** Add File:", Effect::Replace), ("*** Update File:", Effect::Patch), ("*** Delete File:", Effect::Discard)];
const MOVE_HEADER: &str = "*** Move to:";

/// One file's part of a patch, with the text that it removes and adds.
struct Section {
    path: String,
    effect: Effect,
    old: String,
    new: String,
}

/// Returns what the patch does to each file. Codex trims each line first, so an indented header counts too.
pub fn patched_files(patch: &str) -> Vec<pb::FileEffect> {
    let mut sections: Vec<Section> = Vec::new();
    for line in patch.lines() {
        let named = |header| line.trim().strip_prefix(header).map(|path| path.trim().to_owned());
        let mut header = HEADERS.iter().find_map(|(header, effect)| Some((named(header)?, *effect)));
        if let (Some(path), Some(moved)) = (named(&MOVE_HEADER), sections.last_mut()) {
            moved.effect = Effect::Discard;
            header = Some((path, Effect::Replace));
        }
        match (header, sections.last_mut(), line.split_at_checked(1)) {
            (Some((path, effect)), ..) => {
                sections.push(Section { path, effect, old: String::new(), new: String::new() })
            }
            (_, Some(section), Some(("+", text))) => section.new.extend([text, "\n"]),
            (_, Some(section), Some(("-" | " ", text))) => section.old.extend([text, "\n"]),
            _ => {}
        }
    }
    sections.retain(|section| !section.path.is_empty());
    sections.into_iter().map(|Section { path, effect, old, new }| tools::edit(path, effect, &old, &new)).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_patch_names_its_files_and_not_those_that_its_text_mentions() {
        let patch = "*** Begin Patch\r\n  *** Add File: a b.md \r\n+*** Delete File: quoted\r\n\
                     *** Update File: /x/指南\r\n*** End Patch";
        assert_eq!(
            Vec::from_iter(super::patched_files(patch).into_iter().map(|file| file.path)),
            ["a b.md", "/x/指南"]
        );
    }
}
