//! Lays out `hccctl --help`, with the commands in groups and the everyday ones first.

use crate::text::table::WIDTH;

/// Each heading with its commands.
const GROUPS: [(&str, &str); 7] = [
    ("Every day", "status needs top task msg ask lock change commit conflicts"),
    ("Looking around", "peers state search watch event web"),
    ("Working together", "broadcast handoff note team"),
    ("Starting agents and scripts", "run peer inject scan shim join register env heartbeat prompt"),
    ("Setting up", "up down init doctor install-hooks uninstall guard service completions"),
    ("Data and other machines", "project gc tmux backup export import pair sync cluster context token"),
    ("Run by the agent CLIs", "hook mcp"),
];

/// Returns `command` with a help text that lists its subcommands by group.
pub fn in_groups(command: clap::Command) -> clap::Command {
    let (mut listing, style) = (String::new(), *command.get_styles().get_header());
    for (heading, names) in GROUPS {
        listing += &format!("{style}{heading}:{style:#}\n");
        for subcommand in names.split(' ').filter_map(|name| command.find_subcommand(name)) {
            let about = subcommand.get_about().map(ToString::to_string).unwrap_or_default();
            let (name, indent) = (format!("  {:15}", subcommand.get_name()), " ".repeat(17));
            let options = textwrap::Options::new(WIDTH).initial_indent(&name).subsequent_indent(&indent);
            listing += &(textwrap::fill(about.split(". ").next().unwrap_or_default(), options) + "\n");
        }
        listing.push('\n');
    }
    let template =
        format!("{{about}}\n\n{{usage-heading}} {{usage}}\n\n{{before-help}}{style}Options:{style:#}\n{{options}}");
    command.before_help(listing.trim_end().to_owned()).help_template(template)
}

#[cfg(test)]
#[test]
fn each_command_is_in_one_group() {
    let command = <super::Cli as clap::CommandFactory>::command();
    let mut defined: Vec<_> = command.get_subcommands().map(clap::Command::get_name).collect();
    let mut grouped: Vec<_> = GROUPS.iter().flat_map(|(_, names)| names.split(' ')).collect();
    defined.sort();
    grouped.sort();
    assert_eq!(defined, grouped);
}
