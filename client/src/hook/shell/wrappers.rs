//! Finds the command behind `env`, `sudo`, `timeout` and the like.

use hcc_proto::DISCARD_OVERRIDE;

use super::{
    arguments::{Arguments, Syntax, Word},
    state::Shell,
};

/// The programs that run the rest of their arguments as a command, each with its options that take a value.
const WRAPPERS: [(&str, &str); 13] = [
    ("builtin", ""),
    ("command", ""),
    ("doas", "u C"),
    ("env", "u C unset chdir"),
    ("exec", "a"),
    ("ionice", "c n"),
    ("nice", "n adjustment"),
    ("nohup", ""),
    ("setsid", ""),
    ("stdbuf", "i o e"),
    ("sudo", "u g h p C D R T U user group chdir"),
    ("time", "f o format output"),
    ("timeout", "s k signal kill-after"),
];

/// Returns the program and the arguments of a command, after its variables and wrappers. Sets `is_incomplete` if
/// the program cannot be made out.
pub fn unwrap(mut words: Vec<Word>, shell: &mut Shell, is_incomplete: &mut bool) -> Option<(String, Vec<Word>)> {
    loop {
        let is_assignment = |word: &&Word| word.as_ref().is_some_and(|word| word.contains('='));
        let assignments = words.iter().take_while(is_assignment).count();
        shell.is_overridden |= words.drain(..assignments).flatten().any(|word| word == format!("{DISCARD_OVERRIDE}=1"));
        let Some(first) = words.drain(..words.len().min(1)).next()? else {
            *is_incomplete = true;
            // In `$SUDO git …` the unknown word is a wrapper, but in `$PIP install …` it is the program.
            words.first().filter(|next| next.as_deref() == Some("git"))?;
            continue;
        };
        let name = first.rsplit('/').next()?;
        let Some((_, with_value)) = WRAPPERS.iter().find(|(wrapper, _)| *wrapper == name) else {
            return Some((name.into(), words));
        };
        let given =
            Arguments::parse(Syntax { with_value, ends_at_operand: true, ..Syntax::default() }, words.into_iter());
        if name == "command" && given.has("v V") {
            return None;
        }
        if let Some(dir) = given.value(if name == "env" { "C chdir" } else { "D chdir" }) {
            shell.dir.enter(dir);
        }
        words = given.all_operands().into_iter().skip(usize::from(name == "timeout")).collect();
    }
}
