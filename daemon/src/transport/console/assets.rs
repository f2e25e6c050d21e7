//! Serves the console's static files, which hold no project data.

use std::sync::Arc;

use axum::{
    extract::{Path, State},
    response::{Html, IntoResponse, Response},
};
use http::{HeaderMap, StatusCode, header};

use crate::transport::console::Console;

macro_rules! embedded {
    ($folder:expr; $($name:literal),*) => { [$(($name, include_str!(concat!($folder, "/", $name)))),*] };
}

const OWN: &[(&str, &str)] = &embedded!("../../../console/src";
    "api.js", "actions.js", "dom.js", "main.js", "rows.js", "terminal.js", "views.js", "style.css", "icon.svg");
/// The files that come from npm packages. They are empty in a build without npm.
const FROM_NPM: &[(&str, &str)] = &embedded!(env!("OUT_DIR"); "xterm.mjs", "xterm.css", "addon-fit.mjs");

/// Serves the page. Without a session its status is 401, and it shows how to sign in.
pub async fn page(State(console): State<Arc<Console>>, headers: HeaderMap) -> impl IntoResponse {
    let status = if console.session(&headers).is_some() { StatusCode::OK } else { StatusCode::UNAUTHORIZED };
    (status, Html(include_str!("../../../console/src/index.html")))
}

pub async fn file(Path(name): Path<String>) -> Response {
    let kind = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    match OWN.iter().chain(FROM_NPM).find(|(known, text)| *known == name && !text.is_empty()) {
        Some((_, text)) => ([(header::CONTENT_TYPE, kind)], *text).into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}
