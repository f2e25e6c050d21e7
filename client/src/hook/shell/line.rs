//! Parses a shell line into its commands and redirections, each with the directory that it runs in.
//!
//! Loops are unrolled, and functions, `sh -c`, `eval`, `xargs`, `find -exec` and git's aliases are replaced by the
//! commands that they run.

use std::{
    collections::HashMap,
    path::Path,
    rc::Rc,
    time::{Duration, Instant},
};

use hcc_proto::DISCARD_OVERRIDE;
use tree_sitter::{Node, Parser};

use super::{
    arguments::{Arguments, Syntax, Word},
    budget::{BYTES_PER_STEP, Budget},
    call::{Call, Input, Redirect},
    find, git_settings,
    git_settings::Alias,
    grammar::{further_targets, has_line_break, operator, real_end_of_here_document},
    listings,
    paths::Dir,
    readers,
    state::Shell,
    words::Scope,
    wrappers,
};

const SHELLS: [&str; 4] = ["sh", "bash", "zsh", "dash"];
/// How deep scripts inside scripts are followed.
const MOST_LEVELS: u32 = 6;
/// A loop or a `find -exec` is followed for at most this many rounds.
const MOST_ROUNDS: usize = 1000;
const MOST_ROUNDS_WHEN_LATE: usize = 20;
/// After this long, only short loops are unrolled and no more folders are searched.
const PATIENCE: Duration = Duration::from_millis(150);

/// What a line runs.
#[derive(Debug)]
pub struct ShellLine {
    pub calls: Vec<Rc<Call>>,
    pub redirects: Vec<Redirect>,
    /// Whether it also runs something that could not be made out.
    pub is_incomplete: bool,
    /// Until when the disk may be searched.
    deadline: Instant,
    /// It is shared with the lines of its command substitutions.
    budget: Rc<Budget>,
}

/// An entry on the stack with which the syntax tree is walked.
enum Step<'t> {
    Visit(Node<'t>),
    /// Visits a statement of the line itself, as opposed to one inside a function or a loop.
    Statement(Node<'t>),
    /// Restores the shell at the end of a subshell.
    Return(Box<Shell>),
    /// Makes the latest command the input of the next.
    Pipe,
    SetInput(Input),
    /// Visits a loop's body, with a value for its variable.
    Round {
        body: Node<'t>,
        variable: String,
        value: Word,
        is_first: bool,
    },
}

impl ShellLine {
    /// Parses `text`. With `may_search`, it looks at the disk for what `find` and the like would list.
    pub fn parse(text: &str, cwd: &Path, may_search: bool) -> Self {
        let mut line = Self::until(Instant::now() + if may_search { PATIENCE } else { Duration::ZERO });
        line.script(text, &mut Shell::new(cwd));
        line
    }

    fn until(deadline: Instant) -> Self {
        Self { calls: Vec::new(), redirects: Vec::new(), is_incomplete: false, deadline, budget: Rc::default() }
    }

    /// Returns the text of an input, if that can be told without running anything.
    pub fn text_of(&self, input: &Input, dir: &Dir) -> Option<String> {
        // The line may write the file before it reads it.
        let writes_it = |redirect: &&Redirect| match input {
            Input::File(name) => dir.paths([name]) == redirect.dir.paths([&redirect.target]),
            _ => false,
        };
        match self.redirects.iter().rfind(writes_it) {
            Some(redirect) => listings::text_of(&Input::Pipe(redirect.source.clone()?), dir, self.deadline),
            None => listings::text_of(input, dir, self.deadline),
        }
    }

    fn script(&mut self, text: &str, shell: &mut Shell) {
        if !self.budget.allows(text) {
            self.is_incomplete = true;
            return;
        }
        // Most lines are one plain command, and loading the grammar would take longer than the rest of the hook.
        let is_plain = !text.contains(|letter| "$`|&;<>(){}#!~\n".contains(letter)) && shell.level <= MOST_LEVELS;
        if let Some(words) = is_plain.then(|| shlex::split(text)).flatten() {
            return self.command(words.into_iter().map(Some).collect(), shell);
        }
        let mut parser = Parser::new();
        let has_grammar = shell.level <= MOST_LEVELS && parser.set_language(&tree_sitter_bash::LANGUAGE.into()).is_ok();
        match has_grammar.then(|| parser.parse(text, None)).flatten() {
            Some(tree) => self.walk(tree.root_node(), text, shell),
            None => self.is_incomplete = true,
        }
    }

    /// Runs `work` with what words can refer to. Commands are substituted only if `substitutes`.
    fn in_scope<T>(&self, source: &str, shell: &Shell, substitutes: bool, work: impl FnOnce(&Scope) -> T) -> T {
        let output_of = |script: &str| {
            let mut inner = Self { budget: self.budget.clone(), ..Self::until(self.deadline) };
            (substitutes && Instant::now() < self.deadline).then_some(())?;
            inner.script(script, &mut Shell { level: shell.level + 1, ..shell.clone() });
            let last = inner.calls.pop().filter(|_| !inner.is_incomplete)?;
            self.text_of(&Input::Pipe(last), &shell.dir)
        };
        let dir = shell.dir.is_certain.then_some(shell.dir.path.as_path());
        work(&Scope { source, variables: &shell.variables, dir, output_of: &output_of })
    }

    fn words(&self, nodes: &[Node], source: &str, shell: &Shell, substitutes: bool) -> Vec<Word> {
        let expand = |scope: &Scope| Vec::from_iter(nodes.iter().flat_map(|node| scope.words(*node)));
        let words = self.in_scope(source, shell, substitutes, expand);
        self.budget.spend(words.len() + words.iter().flatten().map(String::len).sum::<usize>() / BYTES_PER_STEP);
        words
    }

    fn walk<'t>(&mut self, root: Node<'t>, source: &str, shell: &mut Shell) {
        self.is_incomplete |= root.has_error();
        // The grammar hangs a redirection on a whole list, but it belongs to the command that ends at this offset.
        let mut redirects_by_end: HashMap<usize, Vec<Node>> = HashMap::new();
        let mut misread = 0..0;
        // The walk uses its own stack, since a deeply nested line would overflow the call stack.
        let mut steps = vec![Step::Visit(root)];
        while let Some(step) = steps.pop() {
            let node = match step {
                Step::Visit(node) => node,
                Step::Statement(node) => {
                    self.budget.start_statement();
                    node
                }
                Step::Round { is_first: false, .. } if self.budget.is_spent() => {
                    self.is_incomplete = true;
                    continue;
                }
                Step::Round { body, variable, value, .. } => {
                    shell.set(&variable, value.map(|value| vec![value]));
                    body
                }
                other => {
                    self.follow(other, shell);
                    continue;
                }
            };
            self.budget.spend(1);
            let mut children: Vec<_> = node.named_children(&mut node.walk()).collect();
            match node.kind() {
                "command" | "file_redirect" if misread.contains(&node.start_byte()) => {}
                "heredoc_end" => misread = node.start_byte()..misread.end.max(real_end_of_here_document(node, source)),
                "function_definition" => {
                    let part = |name| Some(source[node.child_by_field_name(name)?.byte_range()].to_owned());
                    Rc::make_mut(&mut shell.functions).extend(part("name").zip(part("body")));
                    continue;
                }
                "subshell" | "command_substitution" | "process_substitution" => {
                    steps.push(Step::Return(shell.clone().into()))
                }
                "variable_assignment" => self.assign(node, source, shell),
                "redirected_statement"
                    if children.first().is_some_and(|body| self.is_cut_short(*body, source, shell)) =>
                {
                    continue;
                }
                "redirected_statement" => {
                    if let Some((body, redirects)) = children.split_first() {
                        redirects_by_end.insert(body.end_byte(), redirects.into());
                    }
                }
                "file_redirect" => self.redirect(node, source, shell),
                "list" if self.is_cut_short(node, source, shell) => continue,
                "pipeline" => {
                    steps.push(Step::SetInput(shell.input.clone()));
                    for part in node.children(&mut node.walk()).collect::<Vec<_>>().into_iter().rev() {
                        steps.push(if part.is_named() { Step::Visit(part) } else { Step::Pipe });
                    }
                    continue;
                }
                "for_statement" | "while_statement" => {
                    let redirects = redirects_by_end.get(&node.end_byte()).map_or(&[][..], Vec::as_slice);
                    if let Some((rounds, body)) =
                        self.rounds(node, redirects, source, shell).zip(node.child_by_field_name("body"))
                    {
                        children.retain(|child| *child != body);
                        for (round, (variable, value)) in rounds.into_iter().enumerate().rev() {
                            steps.push(Step::Round { body, variable, value, is_first: round == 0 });
                        }
                    }
                }
                "command" => {
                    let (mut redirects, mut own): (Vec<_>, Vec<_>) =
                        children.iter().partition(|it| it.kind().ends_with("_redirect"));
                    redirects.extend(redirects_by_end.get(&node.end_byte()).into_iter().flatten());
                    own.extend(redirects.iter().flat_map(further_targets));
                    let redirected = self.input_among(&redirects, source, shell);
                    let outer_input = redirected.map(|input| std::mem::replace(&mut shell.input, input));
                    // After a long pipeline, the grammar can take the following lines for more arguments.
                    for nodes in own.chunk_by(|before, after| !has_line_break(*before, *after, source)) {
                        let substitutes = !readers::is_always_reader(&source[nodes[0].byte_range()]);
                        self.command(self.words(nodes, source, shell, substitutes), shell);
                    }
                    shell.input = outer_input.unwrap_or_else(|| shell.input.clone());
                    // An assignment in front of a command lasts only for that command.
                    let values = |child: Node<'t>| {
                        if child.kind() == "variable_assignment" {
                            child.child_by_field_name("value")
                        } else {
                            Some(child)
                        }
                    };
                    children = children.into_iter().filter_map(values).collect();
                }
                _ => {}
            }
            let step = if node == root && shell.level == 0 { Step::Statement } else { Step::Visit };
            steps.extend(children.into_iter().rev().map(step));
        }
    }

    /// Whether a list is a line's opening `[ -f FILE ] || …` for a file that exists, so that its second part never
    /// runs.
    fn is_cut_short(&self, list: Node, source: &str, shell: &Shell) -> bool {
        let parts: Vec<_> = list.children(&mut list.walk()).take(2).map(|part| &source[part.byte_range()]).collect();
        let (&[test, "||"], true) = (&parts[..], self.calls.is_empty() && self.redirects.is_empty()) else {
            return false;
        };
        let words = shlex::split(test).unwrap_or_default();
        matches!(Vec::from_iter(words.iter().map(String::as_str))[..],
            ["[", "-f" | "-e", file, "]"] | ["[[", "-f" | "-e", file, "]]"] | ["test", "-f" | "-e", file]
                if shell.dir.is_certain && shell.dir.path.join(file).is_file())
    }

    fn follow(&self, step: Step, shell: &mut Shell) {
        match step {
            Step::Visit(_) | Step::Statement(_) | Step::Round { .. } => {}
            Step::Return(outer) => *shell = *outer,
            Step::Pipe => shell.input = self.calls.last().cloned().map_or(Input::Unknown, Input::Pipe),
            Step::SetInput(input) => shell.input = input,
        }
    }

    fn assign(&self, assignment: Node, source: &str, shell: &mut Shell) {
        let Some(name) = assignment.child_by_field_name("name") else { return };
        let value = self.in_scope(source, shell, true, |scope| scope.value(assignment.child_by_field_name("value")));
        let appends = source[name.end_byte()..].starts_with('+');
        let name = &source[name.byte_range()];
        if name == DISCARD_OVERRIDE {
            shell.is_overridden = value.as_ref().is_some_and(|value| value == &["1"]);
        }
        shell.set(name, value.filter(|_| !appends));
    }

    fn redirect(&mut self, redirect: Node, source: &str, shell: &Shell) {
        let Some(target) = redirect.child_by_field_name("destination").filter(|it| it.kind() != "process_substitution")
        else {
            return;
        };
        let appends = match operator(redirect) {
            ">" | ">|" | "&>" => false,
            ">>" | "&>>" => true,
            _ => return,
        };
        let target = self.words(&[target], source, shell, true).pop().flatten();
        self.redirects.push(Redirect { dir: shell.dir.clone(), target, appends, source: self.calls.last().cloned() });
    }

    /// Returns the input that one of these redirections gives.
    fn input_among(&self, redirects: &[Node], source: &str, shell: &Shell) -> Option<Input> {
        redirects.iter().rev().find_map(|redirect| {
            let last = redirect.named_children(&mut redirect.walk()).last()?;
            let word = |node| self.words(&[node], source, shell, true).pop().flatten();
            match (redirect.kind(), operator(*redirect)) {
                ("heredoc_redirect", _) => {
                    let body = redirect.named_children(&mut redirect.walk()).find(|part| part.kind() == "heredoc_body");
                    Some(Input::Text(body.map_or("", |body| &source[body.byte_range()]).into()))
                }
                ("herestring_redirect", _) => Some(word(last).map_or(Input::Unknown, Input::Text)),
                (_, "<") if last.kind() == "process_substitution" => {
                    let script = source[last.byte_range()].get(2..)?.strip_suffix(')')?;
                    Some(
                        self.in_scope(source, shell, true, |scope| (scope.output_of)(script))
                            .map_or(Input::Unknown, Input::Text),
                    )
                }
                (_, "<") => Some(Input::File(word(redirect.child_by_field_name("destination")?))),
                _ => None,
            }
        })
    }

    /// Returns the variable's value in each round of a `for` or a `while read` loop. An unknown list gives one round.
    fn rounds(
        &mut self,
        statement: Node,
        redirects: &[Node],
        source: &str,
        shell: &Shell,
    ) -> Option<Vec<(String, Word)>> {
        let (name, values) = if statement.kind() == "for_statement" {
            let listed: Vec<_> = statement.children_by_field_name("value", &mut statement.walk()).collect();
            let words: Option<Vec<_>> = self.words(&listed, source, shell, true).into_iter().collect();
            let values = words.map(|words| Vec::from_iter(words.iter().flat_map(|word| shell.dir.expand(word))));
            (&source[statement.child_by_field_name("variable")?.byte_range()], values)
        } else {
            let condition = &source[statement.child_by_field_name("condition")?.byte_range()];
            let name = condition.split_whitespace().skip_while(|word| *word != "read").last()?;
            let input = self.input_among(redirects, source, shell).unwrap_or(shell.input.clone());
            (name, self.text_of(&input, &shell.dir).map(|text| listings::items(&text, "\n\0")))
        };
        let most_rounds = if Instant::now() < self.deadline { MOST_ROUNDS } else { MOST_ROUNDS_WHEN_LATE };
        let values = values.filter(|values| values.len() <= most_rounds);
        let values = values.map_or(vec![None], |values| values.into_iter().map(Some).collect());
        Some(values.into_iter().map(|value| (name.to_owned(), value)).collect())
    }

    /// Handles one simple command: follows a `cd`, parses a nested script, or records a call.
    fn command(&mut self, words: Vec<Word>, outer: &mut Shell) {
        let mut shell = outer.clone();
        let Some((program, arguments)) = wrappers::unwrap(words, &mut shell, &mut self.is_incomplete) else { return };
        if let Some(body) = shell.functions.get(&program).cloned() {
            return self.script(&body, &mut shell.inner(&arguments));
        }
        let Shell { dir, input, is_overridden, is_fed, .. } = shell.clone();
        let call = Call { program, dir, arguments, input, is_overridden, is_fed };
        let is_option = |word: &&Word| word.as_ref().is_some_and(|word| word.len() > 1 && word.starts_with('-'));
        match call.program.as_str() {
            "cd" | "pushd" | "popd" => {
                outer.dir.change(&call.program, call.arguments.iter().find(|word| !is_option(word)).cloned().flatten());
            }
            "eval" => {
                self.is_incomplete |= call.arguments.contains(&None);
                let script =
                    Vec::from_iter(call.arguments.iter().map(|word| word.as_deref().unwrap_or("$X"))).join(" ");
                self.script(&script, &mut Shell { level: shell.level + 1, ..shell });
            }
            name if SHELLS.contains(&name) => self.nested_shell(call, &shell),
            "xargs" => self.xargs(call, shell),
            "find" => self.find(call, shell),
            "git" => match git_settings::resolve(&call).filter(|_| shell.level < MOST_LEVELS) {
                Some(Alias::Words(words)) => self.command(words, &mut Shell { level: shell.level + 1, ..shell }),
                Some(Alias::Script { text, arguments, dir }) => {
                    self.script(&text, &mut Shell { dir, ..shell.inner(&arguments) })
                }
                None => self.calls.push(call.into()),
            },
            _ => self.calls.push(call.into()),
        }
    }

    /// Follows `sh -c SCRIPT`, and a script on a shell's input. A script in a file stays unknown.
    fn nested_shell(&mut self, call: Call, shell: &Shell) {
        let syntax = Syntax { with_value: "o O", ends_at_operand: true, ..Syntax::default() };
        let given = Arguments::parse(syntax, call.arguments.iter().cloned());
        let operands = given.all_operands();
        let script = match operands.first() {
            Some(script) if given.has("c") => script.clone(),
            None if !matches!(call.input, Input::File(_)) => self.text_of(&call.input, &call.dir),
            _ => None,
        };
        let Some(script) = script.filter(|_| !given.has("n")) else { return self.calls.push(call.into()) };
        let mut inner = shell.inner(operands.get(2..).unwrap_or_default());
        inner.set("0", operands.get(1).cloned().flatten().map(|word| vec![word]));
        self.script(&script, &mut inner);
    }

    fn xargs(&mut self, call: Call, shell: Shell) {
        let with_value = "a d E I L n P s arg-file delimiter max-args max-procs";
        let syntax = Syntax { with_value, with_attached_value: "i", ends_at_operand: true };
        let given = Arguments::parse(syntax, call.arguments.iter().cloned());
        let placeholder =
            given.value("I i replace").map(|word| word.clone().filter(|it| !it.is_empty()).unwrap_or("{}".into()));
        let (command, input) =
            (given.all_operands(), given.value("a arg-file").cloned().map_or(call.input, Input::File));
        let program = command.first().cloned().unwrap_or(Some("echo".into()));
        let is_needed = !program.as_deref().is_some_and(readers::is_always_reader);
        let separators = if given.has("0 null d delimiter") || placeholder.is_some() { "\n\0" } else { " \t\n" };
        let items =
            is_needed.then(|| self.text_of(&input, &call.dir)).flatten().map(|text| listings::items(&text, separators));
        let one_at_a_time = placeholder.is_some() || given.value("n L max-args") == Some(&Some("1".into()));
        self.feed(&command, placeholder.as_deref(), items, one_at_a_time, shell);
    }

    fn find(&mut self, call: Call, shell: Shell) {
        for action in find::actions(&call, self.deadline) {
            self.feed(&action.command, Some("{}"), action.files, action.one_at_a_time, shell.clone());
        }
        self.calls.push(call.into());
    }

    /// Handles a command that gets `items`, in the place of `placeholder` or else at its end.
    fn feed(
        &mut self,
        command: &[Word],
        placeholder: Option<&str>,
        items: Option<Vec<String>>,
        one_at_a_time: bool,
        shell: Shell,
    ) {
        let items: Vec<Word> = items.map_or(vec![None], |items| items.into_iter().map(Some).collect());
        let batch = if one_at_a_time && items.len() <= MOST_ROUNDS { 1 } else { items.len().max(1) };
        let is_a_shell = command.first().cloned().flatten().is_some_and(|program| SHELLS.contains(&program.as_str()));
        for (round, items) in items.chunks(batch).enumerate().filter(|_| shell.level < MOST_LEVELS) {
            if round > 0 && self.budget.is_spent() {
                self.is_incomplete = true;
                break;
            }
            self.budget.spend(command.len());
            let filled = |word: &Word| match (word, placeholder) {
                (Some(word), Some(placeholder)) if word.contains(placeholder) => {
                    let unknown = is_a_shell.then_some("${X}");
                    Vec::from_iter(
                        items.iter().map(|item| Some(word.replace(placeholder, item.as_deref().or(unknown)?))),
                    )
                }
                _ => vec![word.clone()],
            };
            let appended = items.iter().filter(|_| placeholder.is_none() && !command.is_empty()).cloned();
            let words = command.iter().flat_map(filled).chain(appended).collect();
            self.command(
                words,
                &mut Shell { is_fed: true, input: Input::Unknown, level: shell.level + 1, ..shell.clone() },
            );
        }
    }
}
