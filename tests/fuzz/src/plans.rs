//! Plan files, from their bytes to the order in which their tasks are created.

use crate::plan::{Entry, Plan, TaskRef};

pub fn load(bytes: &[u8]) {
    let parsed = |bytes: &[u8]| hccctl::Plan::parse("plan", bytes).ok().map(hccctl::Plan::into_request);
    let Some(request) = parsed(bytes) else { return };
    // A byte-order mark changes nothing. The decoder also takes that of UTF-16, which starts with a high byte.
    if bytes.first().is_some_and(u8::is_ascii) {
        assert_eq!(parsed(&["\u{feff}".as_bytes(), bytes].concat()).as_ref(), Some(&request));
    }
    let entries = request.tasks.iter().map(|it| Entry { key: &it.key, after: &it.after, parent: it.parent.as_deref() });
    let Ok(plan) = Plan::new(&Vec::from_iter(entries)) else { return };
    let Ok(order) = plan.order(&[]) else { return };
    // Each task comes once, after its prerequisites and before its parent.
    assert_eq!(order.len(), request.tasks.len());
    let step_of = |place: usize| order.iter().position(|other| *other == place).unwrap();
    for place in 0..order.len() {
        for prerequisite in &plan.prerequisites[place] {
            assert!(!matches!(*prerequisite, TaskRef::New(earlier) if step_of(earlier) >= step_of(place)));
        }
        assert!(!matches!(plan.parents[place], Some(TaskRef::New(parent)) if step_of(parent) <= step_of(place)));
    }
}
