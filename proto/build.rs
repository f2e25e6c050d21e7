//! Generates the messages, the servers, and the trait impls that let one client function make any call.

use std::{env, error::Error, fmt::Write, fs, path::PathBuf};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=hcc");
    let mut files = fs::read_dir("hcc/v1")?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.sort();
    let descriptors = protox::compile(files, ["."])?;

    let mut impls = String::new();
    for file in &descriptors.file {
        for service in &file.service {
            for method in &service.method {
                let local = |name: &str| name.trim_start_matches(".hcc.v1.").to_owned();
                let (request, reply) = (local(method.input_type()), local(method.output_type()));
                let path = format!("/hcc.v1.{}/{}", service.name(), method.name());
                writeln!(impls, "impl Rpc for {request} {{ type Reply = {reply}; const PATH: &str = {path:?}; }}")?;
            }
        }
        for message in &file.message_type {
            let name = message.name();
            let field = |wanted: &str| message.field.iter().find(|field| field.name() == wanted);
            if field("call").is_some() {
                writeln!(impls, "has_call!({name});")?;
            }
            if field("page").is_some() {
                writeln!(impls, "has_page!({name});")?;
            }
            if let Some(rows) = field("rows") {
                writeln!(impls, "has_rows!({name}, {});", rows.type_name().trim_start_matches(".hcc.v1."))?;
            }
        }
    }
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("impls.rs"), impls)?;

    tonic_prost_build::configure()
        .build_client(false)
        .message_attribute(".", "#[derive(serde::Serialize)]")
        .field_attribute(".hcc.v1.Task.standing", "#[serde(flatten)]")
        .field_attribute(".hcc.v1.CreatedTask.task", "#[serde(flatten)]")
        .field_attribute(".hcc.v1.Sent.message", "#[serde(flatten)]")
        .compile_fds(descriptors)?;
    Ok(())
}
