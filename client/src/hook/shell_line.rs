//! Parses a shell line into its commands and redirections, each with the directory that it runs in.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use tree_sitter::{Node, Parser};

use super::arguments::{Arguments, Syntax, Word};

/// Programs that run the rest of their arguments as a command.
const WRAPPERS: [&str; 10] = ["env", "command", "exec", "sudo", "doas", "time", "nohup", "nice", "timeout", "xargs"];
const WRAPPER_OPTIONS_WITH_VALUE: [&str; 9] = ["-u", "-g", "-I", "-s", "-d", "-a", "--user", "--signal", "--unset"];
const SHELLS: [&str; 4] = ["sh", "bash", "zsh", "dash"];
const MAX_NESTED_SHELLS: u32 = 4;

/// The working directory at some point in a shell line.
#[derive(Clone, Debug)]
pub struct Dir {
    pub path: PathBuf,
    /// False after a `cd` to an unknown word. `path` then falls back to the directory that the line started in.
    pub is_certain: bool,
    start: PathBuf,
    /// Where `cd -` and `popd` lead, if that is known.
    previous: Option<PathBuf>,
    pushed: Option<PathBuf>,
}

impl Dir {
    /// Follows a call of `cd`, `pushd` or `popd`.
    fn change(&mut self, program: &str, target: Word) {
        let here = self.is_certain.then(|| self.path.clone());
        let text = |path: Option<PathBuf>| path.map(|path| path.to_string_lossy().into_owned());
        let target = match (program, target.as_deref()) {
            ("popd", _) => text(self.pushed.take()),
            (_, Some("-")) => text(self.previous.take()),
            _ => target,
        };
        if program == "pushd" {
            self.pushed = here.clone();
        }
        self.previous = here;
        self.enter(&target);
    }

    /// Changes the directory as `cd target` would.
    pub fn enter(&mut self, target: &Word) {
        match target {
            Some(target) if self.is_certain || Path::new(target).is_absolute() => {
                self.path.push(target);
                self.is_certain = true;
            }
            _ => (self.path, self.is_certain) = (self.start.clone(), false),
        }
    }
}

/// One call of a program in a shell line.
#[derive(Clone, Debug)]
pub struct Call {
    /// The program's name, without its folder.
    pub program: String,
    pub dir: Dir,
    /// The variables that the line sets for it, each as NAME=VALUE.
    pub variables: Vec<String>,
    pub arguments: Vec<Word>,
}

/// A redirection of output to a file.
#[derive(Debug)]
pub struct Redirect {
    pub dir: Dir,
    pub target: Word,
}

/// What a line runs, including what is behind wrappers, in substitutions and in `sh -c`.
#[derive(Debug, Default)]
pub struct ShellLine {
    pub calls: Vec<Call>,
    pub redirects: Vec<Redirect>,
}

/// Parses `line`, unless it has neither a redirection nor the name of one of `programs`.
pub fn parse(line: &str, cwd: &Path, programs: &[&str]) -> ShellLine {
    let mut parsed = ShellLine::default();
    if line.contains('>') || line.split(|letter: char| !letter.is_alphanumeric()).any(|word| programs.contains(&word)) {
        parsed.line(
            line,
            Dir { path: cwd.into(), is_certain: true, start: cwd.into(), previous: None, pushed: None },
            &[],
            0,
        );
    }
    parsed
}

/// An entry on the stack with which the syntax tree is walked.
enum Step<'t> {
    Visit(Node<'t>),
    /// Restores the directory at the end of a subshell.
    Return(Dir),
}

impl ShellLine {
    fn line(&mut self, line: &str, mut dir: Dir, variables: &[String], depth: u32) {
        let mut parser = Parser::new();
        let Some(tree) =
            parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok().and_then(|()| parser.parse(line, None))
        else {
            return;
        };
        let (mut variables, mut after_redirects) = (variables.to_vec(), HashMap::new());
        let mut here_document_end = 0;
        // The walk uses its own stack, since a deeply nested line would overflow the call stack.
        let mut steps = vec![Step::Visit(tree.root_node())];
        while let Some(step) = steps.pop() {
            let node = match step {
                Step::Visit(node) => node,
                Step::Return(outer) => {
                    dir = outer;
                    continue;
                }
            };
            let children: Vec<_> = node.named_children(&mut node.walk()).collect();
            match node.kind() {
                "command" | "file_redirect" if node.start_byte() < here_document_end => {}
                "heredoc_end" => here_document_end = here_document_end.max(real_end_of_here_document(node, line)),
                // A function runs wherever it is called.
                "function_definition" => {
                    steps.push(Step::Return(dir.clone()));
                    dir.is_certain = false;
                }
                "subshell" | "command_substitution" | "process_substitution" => steps.push(Step::Return(dir.clone())),
                "declaration_command" => variables.extend(children.iter().filter_map(|child| word(*child, line))),
                "redirected_statement" => {
                    // The grammar parses the words after a redirection as more of its targets, but they are arguments
                    // of the command.
                    after_redirects.extend(
                        children.first().map(|body| {
                            (body.end_byte(), children.iter().flat_map(further_targets).collect::<Vec<_>>())
                        }),
                    );
                }
                "file_redirect" if writes_a_file(node) => {
                    let target = node.child_by_field_name("destination").and_then(|target| word(target, line));
                    self.redirects.push(Redirect { dir: dir.clone(), target });
                }
                "command" => {
                    let own = children.iter().copied().filter(|child| !child.kind().ends_with("_redirect"));
                    let words: Vec<_> =
                        own.chain(after_redirects.remove(&node.end_byte()).unwrap_or_default()).collect();
                    // After a long pipeline, the grammar can take the following lines for more arguments.
                    for words in words.chunk_by(|before, after| !has_line_break(*before, *after, line)) {
                        self.command(words.iter().map(|node| word(*node, line)).collect(), &mut dir, &variables, depth);
                    }
                }
                _ => {}
            }
            steps.extend(children.into_iter().rev().map(Step::Visit));
        }
    }

    /// Handles one simple command: follows a `cd`, parses a nested script, or records a call.
    fn command(&mut self, mut words: Vec<Word>, dir: &mut Dir, inherited: &[String], depth: u32) {
        let Some((at, name)) = program_among(&words) else { return };
        let mut arguments = words.split_off(at + 1);
        if words.contains(&Some("xargs".into())) {
            // What xargs puts in place of its placeholder, or at the end, is not known.
            let given = Arguments::parse(Syntax { with_value: "I", ..Syntax::default() }, words.iter().cloned());
            if let Some(Some(placeholder)) = given.value("I") {
                for word in
                    arguments.iter_mut().filter(|word| word.as_ref().is_some_and(|word| word.contains(placeholder)))
                {
                    *word = word
                        .take()
                        .filter(|_| SHELLS.contains(&name.as_str()))
                        .map(|script| script.replace(placeholder, "${X}"));
                }
            }
            arguments.push(None);
        }
        let variables: Vec<_> =
            inherited.iter().cloned().chain(words.into_iter().flatten().filter(|word| word.contains('='))).collect();
        let is_option = |word: &&Word| word.as_ref().is_some_and(|word| word.len() > 1 && word.starts_with('-'));
        let script = match name.as_str() {
            "cd" | "pushd" | "popd" => {
                return dir.change(&name, arguments.iter().find(|word| !is_option(word)).cloned().flatten());
            }
            "eval" => arguments.iter().flatten().cloned().collect::<Vec<_>>().join(" "),
            _ if SHELLS.contains(&name.as_str()) => {
                let syntax = Syntax { with_value: "o O", ends_at_operand: true, ..Syntax::default() };
                let given = Arguments::parse(syntax, arguments.into_iter());
                let Some(Some(script)) = given.all_operands().into_iter().next().filter(|_| given.has("c")) else {
                    return;
                };
                script
            }
            _ => return self.calls.push(Call { program: name, dir: dir.clone(), variables, arguments }),
        };
        if depth < MAX_NESTED_SHELLS {
            self.line(&script, dir.clone(), &variables, depth + 1);
        }
    }
}

/// Returns the position and name of the program that a command runs, after its variables and wrappers.
fn program_among(words: &[Word]) -> Option<(usize, String)> {
    let (mut words, mut is_wrapped) = (words.iter().enumerate().peekable(), false);
    loop {
        let (at, word) = words.next()?;
        match word.as_deref() {
            // In `$SUDO git …` the unknown word is a wrapper, but in `$PIP install …` it is the program.
            None if words.peek()?.1.as_deref() == Some("git") => {}
            None => return None,
            Some("command") if matches!(words.peek()?.1.as_deref(), Some("-v" | "-V")) => return None,
            Some(word) if word.contains('=') => {}
            Some(word) if is_wrapped && WRAPPER_OPTIONS_WITH_VALUE.contains(&word) => drop(words.next()),
            // A wrapper's options, and numbers such as `timeout`'s, come before the program.
            Some(word) if is_wrapped && word.starts_with(|first: char| first == '-' || first.is_ascii_digit()) => {}
            Some(word) => match word.rsplit('/').next()? {
                name if WRAPPERS.contains(&name) => is_wrapped = true,
                name => return Some((at, name.into())),
            },
        }
    }
}

/// Whether a line ends between two words, other than with a backslash.
fn has_line_break(before: Node, after: Node, line: &str) -> bool {
    let between = line.get(before.end_byte()..after.start_byte()).unwrap_or_default();
    between.replace("\\\n", "").contains('\n') || line[after.byte_range()].starts_with('\n')
}

/// Returns the offset at which the shell ends a here-document. The grammar ends it at `end` already, even if the
/// delimiter is indented or is not all of its line.
fn real_end_of_here_document(end: Node, line: &str) -> usize {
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

fn writes_a_file(redirect: Node) -> bool {
    redirect.children(&mut redirect.walk()).any(|part| matches!(part.kind(), ">" | ">>" | ">|" | "&>" | "&>>"))
}

/// Returns the words that follow a redirection's real target.
fn further_targets<'t>(redirect: &Node<'t>) -> Vec<Node<'t>> {
    redirect.children_by_field_name("destination", &mut redirect.walk()).skip(1).collect()
}

/// Returns the value of a word, with its quotes removed and a leading home directory expanded.
fn word(node: Node, line: &str) -> Word {
    if node.kind() == "process_substitution" {
        return None;
    }
    let text = &line[node.byte_range()];
    let at_home = ["~", "$HOME", "\"$HOME\"", "${HOME}"]
        .iter()
        .find_map(|home| text.strip_prefix(home).filter(|rest| rest.is_empty() || rest.starts_with('/')));
    let literal = at_home.unwrap_or(text);
    let expands = literal.contains(['$', '`']) || literal.replace("@{", "").replace("{}", "").contains('{');
    if expands && node.kind() != "raw_string" {
        let is_variable = |name: &str| {
            name.chars().all(|letter| letter.is_ascii_uppercase() || letter == '_')
                || node.kind() == "variable_assignment"
        };
        // For `NAME=$VALUE` and `--option=$VALUE` the name is still known, so it is kept with an empty value.
        return literal
            .split_once('=')
            .filter(|(name, _)| is_variable(name) || (name.starts_with("--") && *name != "--work-tree"))
            .map(|(name, _)| format!("{name}="));
    }
    Some(
        at_home.and_then(|_| crate::environment::variable("HOME")).unwrap_or_default()
            + &shlex::split(literal)?.concat(),
    )
}
