//! Generates the messages, the servers, and the trait impls that let one client function make any call.

use std::{env, error::Error, fmt::Write, fs, path::PathBuf};

/// The fields that hold a peer's address, by message.
const ADDRESSES: [(&str, &[&str]); 10] = [
    ("Hit", &["author"]),
    ("Need", &["peer"]),
    ("LoadedTask", &["assignee"]),
    ("Delivery", &["peer"]),
    ("Task", &["owner", "assignee", "created_by"]),
    ("Dispatched", &["target", "previous_assignee"]),
    ("Message", &["sender", "recipient"]),
    ("Handoff", &["from_peer", "to_peer"]),
    ("Note", &["updated_by"]),
    ("Event", &["actor"]),
];

/// What requests are made of. These and the requests can be read from JSON.
const REQUEST_PARTS: [&str; 17] = [
    "Call",
    "Checkout",
    "EventFilter",
    "FileEffect",
    "GarbagePreview",
    "GitEffect",
    "Launch",
    "NewTask",
    "NodeName",
    "Page",
    "PlannedTask",
    "SeenHolders",
    "SeenTask",
    "Session",
    "TeamSpec",
    "ToolCall",
    "Want",
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=hcc");
    let mut files = fs::read_dir("hcc/v1")?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.sort();
    let descriptors = protox::compile(files, ["."])?;

    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("descriptors.bin"), prost::Message::encode_to_vec(&descriptors))?;

    let (mut impls, mut methods, mut generator) = (String::new(), Vec::new(), tonic_prost_build::configure());
    generator = generator.message_attribute(".", "#[derive(serde::Serialize)]");
    for file in &descriptors.file {
        for service in &file.service {
            for method in &service.method {
                let local = |name: &str| name.trim_start_matches(".hcc.v1.").to_owned();
                let (request, reply) = (local(method.input_type()), local(method.output_type()));
                let path = format!("/hcc.v1.{}/{}", service.name(), method.name());
                writeln!(impls, "impl Rpc for {request} {{ type Reply = {reply}; const PATH: &str = {path:?}; }}")?;
                methods.push(path);
            }
        }
        for message in &file.message_type {
            let name = message.name();
            let field = |wanted: &str| message.field.iter().find(|field| field.name() == wanted);
            let addresses = ADDRESSES.iter().filter(|(message, _)| *message == name).flat_map(|(_, fields)| *fields);
            for address in addresses.filter_map(|wanted| field(wanted)) {
                let (field, kind) = (address.name(), if address.proto3_optional() { "optional" } else { "required" });
                let function = format!("{}_{field}", name.to_lowercase());
                writeln!(impls, "address_field!({kind} {function}, {field:?});")?;
                let attribute = format!("#[serde(flatten, serialize_with = \"crate::rpc::{function}\")]");
                generator = generator.field_attribute(format!(".hcc.v1.{name}.{field}"), attribute);
            }
            if name.ends_with("Request") || REQUEST_PARTS.contains(&name) {
                let attribute = "#[derive(serde::Deserialize)] #[serde(default, deny_unknown_fields)]";
                generator = generator.message_attribute(format!(".hcc.v1.{name}"), attribute);
            }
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
    writeln!(impls, "/// The path of every method.\npub const METHODS: &[&str] = &{methods:?};")?;
    fs::write(out.join("impls.rs"), impls)?;

    let name_alone = "#[serde(serialize_with = \"crate::address::as_name\")]";
    generator
        .build_client(false)
        .btree_map(".")
        .boxed(".hcc.v1.Question.about.decision")
        .enum_attribute(".", "#[derive(serde::Serialize)]")
        .field_attribute(".hcc.v1.GarbageReport.done", "#[serde(skip)]")
        .field_attribute(".hcc.v1.ImportReport.done", "#[serde(skip)]")
        .field_attribute(".hcc.v1.Peer.id", name_alone)
        .field_attribute(".hcc.v1.Lock.owner", name_alone)
        .field_attribute(".hcc.v1.Task.standing", "#[serde(flatten)]")
        .field_attribute(".hcc.v1.Task.still_held", "#[serde(skip_serializing_if = \"Vec::is_empty\")]")
        .field_attribute(".hcc.v1.Peer.task", "#[serde(skip_serializing_if = \"Option::is_none\")]")
        .field_attribute(".hcc.v1.Message.unread", "#[serde(skip_serializing_if = \"std::ops::Not::not\")]")
        .field_attribute(".hcc.v1.CreatedTask.task", "#[serde(flatten)]")
        .field_attribute(".hcc.v1.Sent.message", "#[serde(flatten)]")
        .compile_fds(descriptors)?;
    Ok(())
}
