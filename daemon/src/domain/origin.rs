//! Derives a project's id from its git origin, so that clones on two nodes get the same id.

use uuid::Uuid;

use crate::domain::{ids::ProjectId, secret::Digest};

/// Returns the id of the project at this path in the repository. It is `None` if the origin is a local path, which
/// means nothing on another machine.
pub fn project_id(origin_url: &str, path_in_repository: &str) -> Option<ProjectId> {
    let name = format!("{}\n{path_in_repository}", normalize(origin_url.trim())?);
    Some(Uuid::new_v5(&Uuid::NAMESPACE_URL, name.as_bytes()).into())
}

/// Returns a digest that clones have in common although their origins differ in letter case or in the host's name, as
/// through an SSH alias. Such clones have different ids.
pub fn loose_digest(origin_url: &str, path_in_repository: &str) -> Option<Digest> {
    let path = normalize(&origin_url.trim().to_lowercase())?.split_once('/')?.1.to_owned();
    Some(Digest::of(format!("{path}\n{path_in_repository}").as_bytes()))
}

/// Reduces every form of a remote's URL to `host/path`.
fn normalize(origin: &str) -> Option<String> {
    let url = match origin.split_once(':')? {
        (_, rest) if rest.starts_with("//") => url::Url::parse(origin),
        (host, path) if !host.contains('/') => url::Url::parse(&format!("ssh://{host}/{path}")),
        _ => return None,
    }
    .ok()?;
    let path = url.path().trim_matches('/');
    Some(format!("{}/{}", url.host_str()?.to_lowercase(), path.strip_suffix(".git").unwrap_or(path)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_one_url_gives_one_id() {
        let id = project_id("https://example.com/team/app", "");
        // Stored ids are derived from this, so it can never change.
        assert_eq!(id, Some(Uuid::new_v5(&Uuid::NAMESPACE_URL, b"example.com/team/app\n").into()));
        for url in [
            "https://user:secret@Example.COM:8443/team/app.git/",
            "ssh://git@EXAMPLE.com:2222/team/app.git",
            "git@example.com:team/app.git\n",
            "example.com:/team/app",
            "git://example.com/team/app",
        ] {
            assert_eq!(project_id(url, ""), id, "{url}");
        }
        assert_ne!(project_id("https://example.com/team/App", ""), id);
        assert_ne!(project_id("https://example.com/team/app", "web"), id);
    }

    #[test]
    fn a_local_remote_gives_none() {
        for url in ["/srv/app.git", "../app", "./a:b", "file:///srv/app", ""] {
            assert_eq!(project_id(url, ""), None, "{url}");
        }
    }
}
