//! Parses a shell line to find the calls of a program, each with the directory that it runs in.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use tree_sitter::{Node, Parser};

/// Programs that run the rest of their arguments as a command.
const WRAPPERS: [&str; 10] = ["env", "command", "exec", "sudo", "doas", "time", "nohup", "nice", "timeout", "xargs"];
const SHELLS: [&str; 4] = ["sh", "bash", "zsh", "dash"];
const MAX_NESTED_SHELLS: u32 = 4;

/// A word of a command. It is `None` if its value is only known when the line runs, as for `$FILE`.
pub type Word = Option<String>;

/// The working directory at some point in a shell line.
#[derive(Clone, Debug)]
pub struct Dir {
    pub path: PathBuf,
    /// False after a `cd` to an unknown word. `path` then falls back to the directory that the line started in.
    pub is_certain: bool,
    start: PathBuf,
}

impl Dir {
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

/// One call of the program in a shell line.
#[derive(Debug)]
pub struct Call {
    pub dir: Dir,
    /// The variables that the line sets for it, each as NAME=VALUE.
    pub variables: Vec<String>,
    pub arguments: Vec<Word>,
}

/// Returns each call of `program` in `line`, including those behind wrappers, in substitutions and in `sh -c`.
pub fn calls_of(program: &str, line: &str, cwd: &Path) -> Vec<Call> {
    let mut search = Search { program, calls: Vec::new() };
    // Most lines need no parsing.
    if line.contains(program) {
        search.line(line, Dir { path: cwd.into(), is_certain: true, start: cwd.into() }, &[], 0);
    }
    search.calls
}

struct Search<'a> {
    program: &'a str,
    calls: Vec<Call>,
}

/// An entry on the stack with which the syntax tree is walked.
enum Step<'t> {
    Visit(Node<'t>),
    /// Restores the directory at the end of a subshell.
    Return(Dir),
}

impl Search<'_> {
    fn line(&mut self, line: &str, mut dir: Dir, variables: &[String], depth: u32) {
        let mut parser = Parser::new();
        let Some(tree) =
            parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok().and_then(|()| parser.parse(line, None))
        else {
            return;
        };
        let (mut variables, mut after_redirects) = (variables.to_vec(), HashMap::new());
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
                "command" => {
                    let own = children.iter().copied().filter(|child| !child.kind().ends_with("_redirect"));
                    let words = own.chain(after_redirects.remove(&node.end_byte()).unwrap_or_default());
                    self.command(words.map(|node| word(node, line)).collect(), &mut dir, &variables, depth);
                }
                _ => {}
            }
            steps.extend(children.into_iter().rev().map(Step::Visit));
        }
    }

    /// Handles one simple command: follows a `cd`, records a call of the program, or searches a nested script.
    fn command(&mut self, mut words: Vec<Word>, dir: &mut Dir, inherited: &[String], depth: u32) {
        let name =
            |word: &Word| Some(word.as_deref().filter(|word| !word.contains('='))?.rsplit('/').next()?.to_owned());
        let mut names = words.iter().enumerate().filter_map(|(at, word)| Some((at, name(word)?)));
        let is_of_interest = |name: &str| name == self.program || SHELLS.contains(&name);
        let found = match names.next() {
            Some((_, first)) if WRAPPERS.contains(&first.as_str()) => names.find(|(_, name)| is_of_interest(name)),
            first => first,
        };
        let Some((at, name)) = found else { return };
        let mut arguments = words.split_off(at + 1);
        if words.contains(&Some("xargs".into())) {
            arguments.push(None);
        }
        let variables: Vec<_> =
            inherited.iter().cloned().chain(words.into_iter().flatten().filter(|word| word.contains('='))).collect();
        let is_option = |word: &&Word| word.as_ref().is_some_and(|word| word.len() > 1 && word.starts_with('-'));
        let script = match name.as_str() {
            "cd" | "pushd" | "popd" => {
                // `cd -` and `popd` count as unknown targets. That falls back to the starting directory, which is
                // usually where they lead.
                let target = arguments.iter().find(|word| !is_option(word)).cloned().flatten();
                return dir.enter(&target.filter(|target| target != "-"));
            }
            _ if name == self.program => return self.calls.push(Call { dir: dir.clone(), variables, arguments }),
            "eval" => arguments.iter().flatten().cloned().collect::<Vec<_>>().join(" "),
            _ if SHELLS.contains(&name.as_str()) => {
                arguments.iter().flatten().filter(|word| word.contains(' ')).cloned().collect::<Vec<_>>().join("\n")
            }
            _ => return,
        };
        if depth < MAX_NESTED_SHELLS {
            self.line(&script, dir.clone(), &variables, depth + 1);
        }
    }
}

/// Returns the words that follow a redirection's real target.
fn further_targets<'t>(redirect: &Node<'t>) -> Vec<Node<'t>> {
    redirect.children_by_field_name("destination", &mut redirect.walk()).skip(1).collect()
}

/// Returns the value of a word, with its quotes removed and a leading home directory expanded.
fn word(node: Node, line: &str) -> Word {
    let text = &line[node.byte_range()];
    let at_home = ["~", "$HOME", "\"$HOME\"", "${HOME}"]
        .iter()
        .find_map(|home| text.strip_prefix(home).filter(|rest| rest.is_empty() || rest.starts_with('/')));
    let literal = at_home.unwrap_or(text);
    let expands = literal.contains(['$', '`']) || literal.replace("@{", "").contains('{');
    if expands && node.kind() != "raw_string" {
        // For `--option=$VALUE` the option's name is still known, so it is kept with an empty value.
        return literal
            .split_once('=')
            .filter(|(name, _)| name.starts_with("--") && *name != "--work-tree")
            .map(|(name, _)| format!("{name}="));
    }
    Some(
        at_home.and_then(|_| crate::environment::variable("HOME")).unwrap_or_default()
            + &shlex::split(literal)?.concat(),
    )
}
