//! Defines the resources that can be locked, and when two of them overlap.

use unicode_normalization::UnicodeNormalization;

use super::pattern::patterns_intersect;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    strum::IntoStaticStr,
    strum::EnumString,
    serde::Serialize,
    serde::Deserialize,
)]
#[strum(serialize_all = "snake_case")]
pub enum ResourceKind {
    File,
    Directory,
    Glob,
    /// A name that is not a path, such as `port:3000`.
    Name,
}

/// Something that can be locked: a file, a directory, a glob or a name.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Resource {
    /// The text that is shown. A path is relative to the project root, which is itself `.`.
    pub text: String,
    /// The text that is compared. It is equal for all spellings that the file system treats as one path.
    pub key: String,
    pub form: ResourceKind,
}

impl Resource {
    pub fn name(text: &str) -> Self {
        // No path's key starts with a slash, so a name never collides with a path.
        Self { text: text.into(), key: format!("/{text}"), form: ResourceKind::Name }
    }

    /// Builds the resource for a path. `relative` must have no `.`, `..` or empty segments. `folds` says whether its
    /// file system ignores case and Unicode form.
    pub fn path(relative: &str, form: ResourceKind, folds: bool) -> Self {
        let mut key = if folds { fold(relative) } else { relative.into() };
        if form == ResourceKind::Glob {
            // People write `src/**.rs` for `src/**/*.rs`.
            let deep = |segment: &str| match segment.strip_prefix("**") {
                Some(rest) if !rest.is_empty() => format!("**/*{rest}"),
                _ => segment.into(),
            };
            key = key.split('/').map(deep).collect::<Vec<_>>().join("/");
        }
        Self { text: if relative.is_empty() { "." } else { relative }.into(), key, form }
    }

    /// Returns the deepest path that contains all of this resource, such as `src` for `src/*.rs`. Two resources can
    /// overlap only if one's anchor contains the other's.
    pub fn anchor(&self) -> &str {
        match self.key.find(WILDCARDS).filter(|_| self.form == ResourceKind::Glob) {
            Some(wildcard) => &self.key[..self.key[..wildcard].rfind('/').unwrap_or(0)],
            None => &self.key,
        }
    }

    /// Whether some path or name belongs to both resources.
    pub fn overlaps(&self, other: &Self) -> bool {
        let forms = [self.form, other.form];
        if forms.contains(&ResourceKind::Name) {
            return self.key == other.key;
        }
        if self.rules_out(other) || other.rules_out(self) {
            return false;
        }
        let nested = holds(self.anchor(), other.anchor()) || holds(other.anchor(), self.anchor());
        nested
            && (!forms.contains(&ResourceKind::Glob)
                || self.matches_above(other)
                || other.matches_above(self)
                || self.meets(other))
    }

    /// Whether this is a glob with some literal text that the file `other` lacks. Most pairs of a glob and a file are
    /// told apart so, which is much cheaper than comparing their segments.
    fn rules_out(&self, other: &Self) -> bool {
        let mut literals = self.key.split(['*', '?', '/']).filter(|literal| !literal.is_empty());
        (self.form, other.form) == (ResourceKind::Glob, ResourceKind::File)
            && literals.any(|literal| !other.key.contains(literal))
    }

    /// Whether this glob matches a directory that is known to contain `other`, as `App.*` does for `App.Core/x.cs`.
    fn matches_above(&self, other: &Self) -> bool {
        let directory = if other.form == ResourceKind::File {
            other.key.rsplit_once('/').map_or("", |(parent, _)| parent)
        } else {
            other.anchor()
        };
        let and_below = || self.segments().into_iter().chain([Segment::AnyDepth]).collect::<Vec<_>>();
        self.form == ResourceKind::Glob
            && directory.len() > self.anchor().len()
            && paths_meet(&and_below(), &directory.split('/').map(Segment::Literal).collect::<Vec<_>>())
    }

    fn meets(&self, other: &Self) -> bool {
        // Most pairs differ in how they end, and this check sees that without splitting them into segments.
        let (a, b) = (self.fixed_ending(), other.fixed_ending());
        (a.ends_with(b) || b.ends_with(a)) && paths_meet(&self.segments(), &other.segments())
    }

    /// Returns the suffix that every path in this resource has.
    fn fixed_ending(&self) -> &str {
        match self.form {
            ResourceKind::Glob if looks_like_a_file(&self.key) => self.key.rsplit(['*', '?', '/']).next().unwrap_or(""),
            ResourceKind::File => &self.key,
            _ => "",
        }
    }

    fn segments(&self) -> Vec<Segment<'_>> {
        let glob = self.form == ResourceKind::Glob;
        let names = self.key.split('/').filter(|name| !name.is_empty());
        let mut segments: Vec<_> = names
            .map(|name| match name {
                "**" if glob => Segment::AnyDepth,
                _ if glob && name.contains(WILDCARDS) => Segment::Wild(name),
                _ => Segment::Literal(name),
            })
            .collect();
        if self.form == ResourceKind::Directory || (glob && !looks_like_a_file(&self.key)) {
            segments.push(Segment::AnyDepth);
        }
        segments
    }
}

pub const WILDCARDS: [char; 2] = ['*', '?'];

/// Guesses from its extension whether a path is a file, where the disk cannot tell: for a glob, or a path that does not
/// exist yet. If `x.rs` counted as a possible directory, `**/*.md` would overlap every lock.
pub fn looks_like_a_file(path: &str) -> bool {
    let last = path.rsplit('/').next().unwrap_or(path);
    last.rfind('.').is_some_and(|dot| dot > 0)
}

/// Whether `text` has the form `word:…`.
pub fn looks_like_a_name(text: &str) -> bool {
    text.split_once(':').is_some_and(|(word, _)| {
        word.starts_with(char::is_alphabetic) && word.chars().all(|c| c.is_alphanumeric() || "_-".contains(c))
    })
}

fn paths_meet(a: &[Segment], b: &[Segment]) -> bool {
    patterns_intersect(a, b, |segment| *segment == Segment::AnyDepth, Segment::fits)
}

/// Folds case and normalizes the Unicode form.
fn fold(text: &str) -> String {
    caseless::default_case_fold_str(&text.nfd().collect::<String>()).nfc().collect()
}

/// Whether the path `inner` is `outer` or lies below it.
fn holds(outer: &str, inner: &str) -> bool {
    inner.strip_prefix(outer).is_some_and(|rest| outer.is_empty() || rest.is_empty() || rest.starts_with('/'))
}

#[derive(PartialEq)]
enum Segment<'a> {
    Literal(&'a str),
    Wild(&'a str),
    AnyDepth,
}

#[derive(PartialEq)]
enum Symbol {
    Char(char),
    AnyChar,
    AnyRun,
}

impl Segment<'_> {
    fn fits(&self, other: &Self) -> bool {
        if let (Self::Literal(a), Self::Literal(b)) = (self, other) {
            return a == b;
        }
        let fit = |a: &Symbol, b: &Symbol| a == b || *a == Symbol::AnyChar || *b == Symbol::AnyChar;
        patterns_intersect(&self.symbols(), &other.symbols(), |symbol| *symbol == Symbol::AnyRun, fit)
    }

    fn symbols(&self) -> Vec<Symbol> {
        let wild = |c| match c {
            '*' => Symbol::AnyRun,
            '?' => Symbol::AnyChar,
            c => Symbol::Char(c),
        };
        match self {
            Self::Literal(name) => name.chars().map(Symbol::Char).collect(),
            Self::Wild(name) => name.chars().map(wild).collect(),
            Self::AnyDepth => vec![Symbol::AnyRun],
        }
    }
}

#[cfg(test)]
pub mod tests {
    use std::sync::LazyLock;

    use proptest::prelude::*;

    use super::*;

    /// Returns the resource that `text` names in an empty project.
    pub fn resource(text: &str) -> Resource {
        match text {
            _ if looks_like_a_name(text) => Resource::name(text),
            _ if text.contains(WILDCARDS) => Resource::path(text, ResourceKind::Glob, false),
            _ if looks_like_a_file(text) => Resource::path(text, ResourceKind::File, false),
            _ => Resource::path(text, ResourceKind::Directory, false),
        }
    }

    #[test]
    fn overlap_by_example() {
        for (a, b, expected) in [
            ("src", "src/a.rs", true),
            ("src", "src2", false),
            ("", "src/a.rs", true),
            ("", "port:3000", false),
            ("**", "port:3000", false),
            ("port:3000", "port:3000", true),
            ("port:3000", "port:30001", false),
            ("app/[id]/page.tsx", "app/i/page.tsx", false),
            ("app/[id]/*.tsx", "app/[id]/page.tsx", true),
            ("src/{a,b}.rs", "src/a.rs", false),
            ("src/*.rs", "src/a.rs", true),
            ("src/*.rs", "src/deep/a.rs", false),
            ("src/*.rs", "src/*.md", false),
            ("src/a*", "src/*.rs", true),
            ("src/*", "src/deep/a.rs", true),
            ("src/**.rs", "src/deep/a.rs", true),
            ("**/*.md", "src/a.rs", false),
            ("**/*.md", "**/*.rs", false),
            ("**/*.md", "src", true),
            ("docs/?.md", "docs/指.md", true),
            ("v1.2", "v1.2/notes.md", true),
            ("pkg/App.*", "pkg/App.Core/x.cs", true),
            ("pkg/App.*", "pkg/App.Core/*.cs", true),
            ("pkg/App.*", "pkg/Lib.Core/x.cs", false),
        ] {
            assert_eq!(resource(a).overlaps(&resource(b)), expected, "{a} and {b}");
            assert_eq!(resource(b).overlaps(&resource(a)), expected, "{b} and {a}");
        }
    }

    #[test]
    fn case_and_unicode_form_count_only_where_the_file_system_keeps_them() {
        let pair =
            |folds| ["Caf\u{e9}/A.rs", "cafe\u{301}/a.RS"].map(|text| Resource::path(text, ResourceKind::File, folds));
        assert!(pair(true)[0].overlaps(&pair(true)[1]));
        assert!(!pair(false)[0].overlaps(&pair(false)[1]));
    }

    #[test]
    fn an_edited_file_with_a_star_in_its_name_is_no_glob() {
        assert!(!Resource::path("a*.rs", ResourceKind::File, false).overlaps(&resource("ab.rs")));
    }

    /// If two of these segments can match the same name, they can both match one of `NAMES`.
    const GLOB_SEGMENTS: [&str; 11] = ["a", "b", "ab", "a.x", "*", "?", "a*", "*b", "?b", "*.x", "**"];
    const NAMES: [&str; 5] = ["a", "b", "ab", "a.x", "b.x"];

    pub fn any_resource() -> impl Strategy<Value = Resource> {
        prop::collection::vec(prop::sample::select(&GLOB_SEGMENTS[..]), 1..4)
            .prop_filter("only the last segment is a file", |segments| {
                !segments.split_last().unwrap().1.contains(&"a.x")
            })
            .prop_map(|segments| resource(&segments.join("/")))
    }

    /// All paths down to the depth that is needed to show an overlap of two resources with three segments.
    static PATHS: LazyLock<Vec<String>> = LazyLock::new(|| {
        let mut level = NAMES.map(String::from).to_vec();
        let mut all = level.clone();
        for _ in 1..5 {
            level = level.iter().flat_map(|path| NAMES.map(|name| format!("{path}/{name}"))).collect();
            all.extend(level.clone());
        }
        all
    });

    /// Returns which of `PATHS` a resource covers, according to an independent glob library.
    fn covered(resource: &Resource) -> Vec<bool> {
        // The library's `a/**` leaves out `a` itself.
        let mut own = resource.text.as_str();
        while let Some(shorter) = own.strip_suffix("/**") {
            own = shorter;
        }
        let mut patterns = vec![own.to_owned()];
        if !resource.text.ends_with(".x") {
            patterns.push(format!("{own}/**"));
        }
        let globs =
            patterns.iter().map(|text| globset::GlobBuilder::new(text).literal_separator(true).build().unwrap());
        let set = globset::GlobSet::new(globs).unwrap();
        PATHS.iter().map(|path| set.is_match(path)).collect()
    }

    proptest! {
        #![proptest_config(crate::domain::seeded(60))]

        #[test]
        fn overlap_agrees_with_brute_force(resources in prop::collection::vec(any_resource(), 12)) {
            let covers: Vec<_> = resources.iter().map(covered).collect();
            for (a, by_a) in resources.iter().zip(&covers) {
                for (b, by_b) in resources.iter().zip(&covers) {
                    let share_a_path = by_a.iter().zip(by_b).any(|(x, y)| *x && *y);
                    prop_assert_eq!(a.overlaps(b), share_a_path, "{} and {}", a.text, b.text);
                }
            }
        }
    }
}
