//! Reads the nodes of tree-sitter's Bash grammar, and corrects where it differs from the shell.

use tree_sitter::Node;

/// Whether a line ends between two words, other than with a backslash.
pub fn has_line_break(before: Node, after: Node, line: &str) -> bool {
    let between = line.get(before.end_byte()..after.start_byte()).unwrap_or_default();
    between.replace("\\\n", "").contains('\n') || line[after.byte_range()].starts_with('\n')
}

/// Returns the offset at which the shell ends a here-document. The grammar ends it at `end` already, even if the
/// delimiter is indented or is not all of its line.
pub fn real_end_of_here_document(end: Node, line: &str) -> usize {
    let delimiter = line[end.byte_range()].trim();
    let mut offset = line[..end.start_byte()].rfind('\n').map_or(0, |at| at + 1);
    for text in line[offset..].split_inclusive('\n') {
        // A parenthesis may close a substitution right after the delimiter.
        let rest = text.trim_start_matches('\t').strip_prefix(delimiter);
        if rest.is_some_and(|rest| rest.trim_end_matches(['\r', '\n']).is_empty() || rest.starts_with(')')) {
            break;
        }
        offset += text.len();
    }
    offset
}

/// Returns a redirection's operator, such as `>>`.
pub fn operator(redirect: Node) -> &'static str {
    let found =
        redirect.children(&mut redirect.walk()).find(|part| !part.is_named()).map(|part| part.kind().to_owned());
    ["<", ">", ">>", ">|", "&>", "&>>"].into_iter().find(|known| Some(*known) == found.as_deref()).unwrap_or("")
}

/// Returns the words that follow a redirection's real target. The grammar takes them for more targets, but they are
/// arguments of the command.
pub fn further_targets<'t>(redirect: &Node<'t>) -> Vec<Node<'t>> {
    redirect.children_by_field_name("destination", &mut redirect.walk()).skip(1).collect()
}
