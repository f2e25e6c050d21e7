//! Codex's `apply_patch` format.

const FILE_LINES: [&str; 4] = ["*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:"];

/// Codex trims a line before it looks for these, so an indented one counts too.
pub fn patched_files(patch: &str) -> Vec<String> {
    let file = |line: &str| {
        FILE_LINES.iter().find_map(|start| line.trim().strip_prefix(start)).map(|path| path.trim().to_owned())
    };
    patch.lines().filter_map(file).filter(|path| !path.is_empty()).collect()
}
