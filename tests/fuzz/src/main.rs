//! One libFuzzer binary. The variable PARSER selects what it feeds; `run.sh` runs each.

#![no_main]

mod frames;
#[path = "../../../daemon/src/domain/pairing_code.rs"]
mod pairing_code;
#[path = "../../../client/src/providers/patch.rs"]
mod patch;
#[path = "../../../daemon/src/domain/locks/pattern.rs"]
mod pattern;
#[path = "../../../daemon/src/domain/tasks/plan.rs"]
mod plan;
mod plans;
#[path = "../../../daemon/src/domain/locks/resource.rs"]
mod resource;
#[expect(dead_code)]
#[path = "../../../daemon/src/domain/secret.rs"]
mod secret;
mod shell;
#[expect(dead_code)]
#[path = "../../../client/src/providers/tools.rs"]
mod tools;

use std::sync::LazyLock;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use pairing_code::PairingCode;
use resource::{Resource, ResourceKind};

static PARSER: LazyLock<fn(&[u8])> = LazyLock::new(|| match std::env::var("PARSER").as_deref() {
    Ok("patches") => patches,
    Ok("resources") => resources,
    Ok("codes") => codes,
    Ok("frames") => frames::apply,
    Ok("plans") => plans::load,
    Ok("shell") => shell::effects,
    other => panic!("PARSER is {other:?}"),
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| PARSER(bytes));

fn patches(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let files = patch::patched_files(&text);
    assert_eq!(files, patch::patched_files(&text.replace('\n', "\r\n")));
    // Nothing before a file's line can hide it from the guard.
    let longer = patch::patched_files(&format!("{text}\n*** Update File: last"));
    assert_eq!(longer.split_last().map(|(last, rest)| (last.path.as_str(), rest)), Some(("last", &files[..])));
}

/// As the daemon makes it of a path that does not exist.
fn resource(spelled: &str, folds: bool) -> Resource {
    if resource::looks_like_a_name(spelled) {
        return Resource::name(spelled);
    }
    let path = Vec::from_iter(spelled.split('/').filter(|name| !["", ".", ".."].contains(name))).join("/");
    let form = match () {
        () if path.contains(resource::WILDCARDS) => ResourceKind::Glob,
        () if resource::looks_like_a_file(&path) => ResourceKind::File,
        () => ResourceKind::Directory,
    };
    Resource::path(&path, form, folds)
}

fn resources(bytes: &[u8]) {
    let (text, folds) = (String::from_utf8_lossy(bytes), bytes.len().is_multiple_of(2));
    let Some((a, b)) = text.split_once('\n') else { return };
    let (a, b) = (resource(a, folds), resource(b, folds));
    assert!(a.overlaps(&a), "{a:?}");
    assert_eq!(a.overlaps(&b), b.overlaps(&a), "{a:?} {b:?}");
    assert!(a.form == ResourceKind::Name || a.overlaps(&resource(".", folds)), "{a:?}");
    // A glob holds what it matches.
    let matched = Resource::path(&a.text.replace(resource::WILDCARDS, "_"), ResourceKind::File, folds);
    assert!(a.form != ResourceKind::Glob || a.overlaps(&matched), "{a:?} {matched:?}");
}

fn codes(bytes: &[u8]) {
    let _ = pairing_code::dial_address(&String::from_utf8_lossy(bytes));
    // Also with a right checksum, which chance would never find.
    let checked = BASE64_URL_SAFE_NO_PAD.encode([&secret::Digest::of(bytes).0[..4], bytes].concat());
    for text in [String::from_utf8_lossy(bytes).into_owned(), format!("hcc1-{checked}")] {
        if let Ok(code) = PairingCode::parse(&text) {
            assert_eq!(PairingCode::parse(&code.text()).as_ref(), Ok(&code));
            assert!(!code.address.contains(char::is_control), "{code:?}");
        }
    }
}
