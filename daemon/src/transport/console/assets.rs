//! Serves the console's static files, which hold no project data. `build.rs` bundles the script and the styles.

use std::sync::Arc;

use axum::{
    extract::{Path, State},
    response::{Html, IntoResponse, Response},
};
use hcc_proto::{Code, Result};
use http::{HeaderMap, StatusCode, header};

use crate::transport::console::Console;

/// It is empty in a build without npm.
const SCRIPT: &str = include_str!(concat!(env!("OUT_DIR"), "/main.js"));
const STYLES: &str = include_str!(concat!(env!("OUT_DIR"), "/main.css"));

/// Fails if this program was built without the page.
pub fn check_bundled() -> Result<()> {
    let why = "this hccd was built without npm, so it has no console; install a package, or build it again with npm";
    if SCRIPT.is_empty() { Err(Code::BadState.because(why)) } else { Ok(()) }
}

/// Serves the page. Without a session its status is 401, and it shows how to sign in.
pub async fn page(State(console): State<Arc<Console>>, headers: HeaderMap) -> impl IntoResponse {
    let status = if console.session(&headers).is_some() { StatusCode::OK } else { StatusCode::UNAUTHORIZED };
    (status, Html(include_str!("../../../console/src/index.html")))
}

pub async fn file(Path(name): Path<String>) -> Response {
    let (kind, text) = match name.as_str() {
        "main.js" => ("text/javascript; charset=utf-8", SCRIPT),
        "main.css" => ("text/css; charset=utf-8", STYLES),
        "icon.svg" => ("image/svg+xml", include_str!("../../../console/src/icon.svg")),
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    ([(header::CONTENT_TYPE, kind)], text).into_response()
}
