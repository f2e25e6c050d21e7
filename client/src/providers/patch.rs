//! Finds the files that a patch in Codex's `apply_patch` format changes.

const FILE_LINES: [&str; 4] = ["*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:"];

/// Returns the paths that the patch's headers name. Codex trims each line first, so an indented header counts too.
pub fn patched_files(patch: &str) -> Vec<String> {
    let file = |line: &str| {
        FILE_LINES.iter().find_map(|start| line.trim().strip_prefix(start)).map(|path| path.trim().to_owned())
    };
    patch.lines().filter_map(file).filter(|path| !path.is_empty()).collect()
}
