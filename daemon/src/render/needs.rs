//! Words the detail of each need.

use hcc_proto::text::one_line;

use crate::domain::{agents::wake::MAX_IN_A_ROW, ids::PeerId, locks::resource::Resource};

const TITLE_BYTES: usize = 200;

/// Names a task, followed by its summary or any other `remark`.
pub fn about_task(number: i64, title: &str, remark: Option<&str>) -> String {
    let remark = remark.filter(|remark| !remark.is_empty()).map(|remark| format!(": {remark}"));
    format!("#{number} {}{}", one_line(title, TITLE_BYTES), remark.unwrap_or_default())
}

pub fn abandoned_prerequisite(number: i64, reason: Option<&str>) -> String {
    let reason = reason.filter(|reason| !reason.is_empty()).map(|reason| format!(" ({reason})"));
    format!("it comes after #{number}, which was abandoned{}", reason.unwrap_or_default())
}

pub fn lock_wait(resources: &[Resource], holder: &PeerId) -> String {
    let more = if resources.len() > 1 { format!(" and {} more", resources.len() - 1) } else { String::new() };
    let first = resources.first().map_or("", |resource| &resource.text);
    format!("{}{more}, held up by {}", one_line(first, TITLE_BYTES), holder.name())
}

pub fn limit() -> String {
    format!("it has mail, but agents have woken it {MAX_IN_A_ROW} times in a row")
}
