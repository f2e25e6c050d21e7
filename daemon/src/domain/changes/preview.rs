//! Identifies what an undo, a restore or a commit would write, so that it can be held to an earlier preview.

use std::{os::unix::ffi::OsStrExt, path::PathBuf};

use hcc_proto::{Code, Result};

use crate::domain::{changes::Version, secret::Digest};

/// One file, with its versions before and after the write.
pub type PlannedWrite = (PathBuf, [Option<Version>; 2]);

/// Returns the digest of `writes`. It fails if the caller has `seen` another.
pub fn checked_digest(mut writes: Vec<PlannedWrite>, seen: Option<&str>) -> Result<String> {
    writes.sort_by(|a, b| a.0.cmp(&b.0));
    let mut bytes = Vec::new();
    for (path, versions) in writes {
        bytes.extend(path.as_os_str().as_bytes());
        bytes.push(0);
        for version in versions {
            bytes.extend(version.map_or(0, Version::git_mode).to_le_bytes());
            bytes.extend(version.map_or([0; 32], |version| version.digest.0));
        }
    }
    let digest = hex::encode(Digest::of(&bytes).0);
    if seen.is_some_and(|seen| seen != digest) {
        return Err(Code::Changed.because("nothing was done: the files have changed since the preview"));
    }
    Ok(digest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_preview_holds_in_any_order_but_not_for_another_content_or_file() {
        let write = |path: &str, before: &[u8]| {
            (path.into(), [Some(Version { digest: Digest::of(before), mode: 0o100644 }), None])
        };
        let seen = checked_digest(vec![write("a", b"1"), write("b", b"2")], None).unwrap();
        assert!(checked_digest(vec![write("b", b"2"), write("a", b"1")], Some(&seen)).is_ok());
        for other in [vec![write("a", b"1")], vec![write("a", b"1"), write("b", b"3")]] {
            assert_eq!(checked_digest(other, Some(&seen)).unwrap_err().code, Code::Changed);
        }
    }
}
