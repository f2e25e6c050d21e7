//! Checks how the tasks of a plan refer to each other, and finds an order in which to create them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use hcc_proto::{Code, Failure, Result, limits};

/// The most dependencies in one plan, with the inherited ones.
const MOST_DEPENDENCIES: usize = 20_000;

/// One task of a plan, as its author wrote it.
pub struct Entry<'a> {
    /// It is empty if the task has none.
    pub key: &'a str,
    pub after: &'a [String],
    pub parent: Option<&'a str>,
}

/// A task of the plan by its place there, or a task on the board by its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TaskRef {
    Existing(i64),
    New(usize),
}

/// A plan whose references are resolved. Each list has one item for each entry.
pub struct Plan {
    names: Vec<String>,
    pub parents: Vec<Option<TaskRef>>,
    /// A subtask also comes after whatever its parent in the plan comes after.
    pub prerequisites: Vec<BTreeSet<TaskRef>>,
}

impl Plan {
    /// Resolves the keys. It fails for one that is unknown or used twice, and for a cycle.
    pub fn new(entries: &[Entry]) -> Result<Self> {
        let mut places = HashMap::new();
        for (place, Entry { key, .. }) in entries.iter().enumerate().filter(|(_, entry)| !entry.key.is_empty()) {
            limits::NAME.check("key", key.len())?;
            let fault = match places.insert(*key, place) {
                Some(_) => "is used twice",
                None if key.starts_with('#') => "starts with #, which is for tasks on the board",
                None => continue,
            };
            return Err(Code::BadArgs.because(format!("the key {key:?} {fault}")).with("key", *key));
        }
        let mut plan = Self { names: Vec::new(), parents: Vec::new(), prerequisites: Vec::new() };
        for (place, entry) in entries.iter().enumerate() {
            let name = name_of(place, entry.key);
            let resolve = |key: &str| {
                limits::NAME.check("key", key.len())?;
                let existing = key.strip_prefix('#').and_then(|number| number.parse().ok()).map(TaskRef::Existing);
                places.get(key).copied().map(TaskRef::New).or(existing).ok_or_else(|| {
                    Code::BadArgs.because(format!("{name} names the unknown key {key:?}")).with("key", key)
                })
            };
            plan.parents.push(entry.parent.map(resolve).transpose()?);
            plan.prerequisites.push(entry.after.iter().map(|key| resolve(key)).collect::<Result<_>>()?);
            plan.names.push(name);
        }
        // A parent comes after its subtasks in this order, so the reverse hands prerequisites down every level.
        let mut dependencies = 0;
        for place in plan.order(&[])?.into_iter().rev() {
            if let Some(TaskRef::New(parent)) = plan.parents[place] {
                let inherited = plan.prerequisites[parent].clone();
                plan.prerequisites[place].extend(inherited);
            }
            dependencies += plan.prerequisites[place].len();
            if dependencies > MOST_DEPENDENCIES {
                let why = format!("the plan is over the limit of {MOST_DEPENDENCIES} dependencies");
                return Err(Code::TooLarge.because(why).with("limit", MOST_DEPENDENCIES));
            }
        }
        Ok(plan)
    }

    /// Returns the entries' places, each after all that it waits for: its prerequisites and its subtasks. In each pair
    /// of `on_board`, the first task already waits for the second.
    pub fn order(&self, on_board: &[(i64, i64)]) -> Result<Vec<usize>> {
        let mut edges = Vec::from_iter(on_board.iter().map(|(a, b)| (TaskRef::Existing(*a), TaskRef::Existing(*b))));
        for (place, (parent, prerequisites)) in self.parents.iter().zip(&self.prerequisites).enumerate() {
            edges.extend(parent.map(|parent| (parent, TaskRef::New(place))));
            edges.extend(prerequisites.iter().map(|after| (TaskRef::New(place), *after)));
        }
        let mut awaited: BTreeMap<_, BTreeSet<_>> =
            (0..self.names.len()).map(|at| (TaskRef::New(at), [].into())).collect();
        let mut waiters: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (waiter, other) in edges {
            awaited.entry(other).or_default();
            if awaited.entry(waiter).or_default().insert(other) {
                waiters.entry(other).or_default().push(waiter);
            }
        }
        let mut free: BTreeSet<_> = awaited.iter().filter(|(_, rest)| rest.is_empty()).map(|(task, _)| *task).collect();
        let mut order = Vec::new();
        while let Some(task) = free.pop_first() {
            awaited.remove(&task);
            if let TaskRef::New(place) = task {
                order.push(place);
            }
            for waiter in waiters.remove(&task).unwrap_or_default() {
                let rest = awaited.entry(waiter).or_default();
                rest.remove(&task);
                if rest.is_empty() {
                    free.insert(waiter);
                }
            }
        }
        if awaited.is_empty() { Ok(order) } else { Err(self.cycle_among(&awaited)) }
    }

    /// Names a cycle among tasks that all still wait for one of the others.
    fn cycle_among(&self, awaited: &BTreeMap<TaskRef, BTreeSet<TaskRef>>) -> Failure {
        let (mut path, mut seen) = (Vec::new(), BTreeSet::new());
        let mut next = awaited.keys().next();
        while let Some(task) = next.filter(|task| seen.insert(**task)) {
            path.push(task);
            next = awaited[task].first();
        }
        let name = |task: &TaskRef| match *task {
            TaskRef::New(place) => self.names[place].clone(),
            TaskRef::Existing(number) => format!("#{number}"),
        };
        let cycle: Vec<_> = path.into_iter().skip_while(|task| Some(*task) != next).chain(next).map(name).collect();
        let why = format!("the plan has a cycle: {} waits for {}", cycle[0], cycle[1..].join(", which waits for "));
        let hint = if self.parents.iter().any(Option::is_some) { "; a parent waits for its subtasks" } else { "" };
        Code::BadArgs.because(why + hint).with("cycle", cycle)
    }
}

/// Returns how errors name the entry at `place`.
pub fn name_of(place: usize, key: &str) -> String {
    if key.is_empty() { format!("task {} of the plan", place + 1) } else { key.into() }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Each line is a key, then `<KEY` for each prerequisite and `^KEY` for a parent.
    fn plan(lines: &[&str]) -> Result<Plan> {
        let marked =
            |line: &str, mark| Vec::from_iter(line.split(' ').filter_map(|word| Some(word.strip_prefix(mark)?.into())));
        let links: Vec<(Vec<String>, Vec<String>)> =
            lines.iter().map(|line| (marked(line, '<'), marked(line, '^'))).collect();
        let entries = lines.iter().zip(&links).map(|(line, (after, parent))| Entry {
            key: line.split(' ').next().unwrap(),
            after,
            parent: parent.first().map(String::as_str),
        });
        Plan::new(&Vec::from_iter(entries))
    }

    fn fault(lines: &[&str]) -> String {
        plan(lines).and_then(|plan| plan.order(&[(2, 1)])).unwrap_err().message.split(';').next().unwrap().into()
    }

    #[test]
    fn each_fault_is_named() {
        assert_eq!(fault(&["a", "a"]), r#"the key "a" is used twice"#);
        assert_eq!(fault(&["a", " <b"]), r#"task 2 of the plan names the unknown key "b""#);
        assert_eq!(fault(&["a <a"]), "the plan has a cycle: a waits for a");
        assert_eq!(fault(&["x <a", "a <b", "b <a"]), "the plan has a cycle: a waits for b, which waits for a");
        assert_eq!(fault(&["a", "b ^a <a"]), "the plan has a cycle: a waits for b, which waits for a");
        assert_eq!(fault(&["a <b", "b ^a"]), "the plan has a cycle: b waits for b");
        let through_the_board = "the plan has a cycle: #1 waits for a, which waits for #2, which waits for #1";
        assert_eq!(fault(&["a ^#1 <#2"]), through_the_board);
    }

    #[test]
    fn subtasks_inherit_prerequisites_through_every_level() {
        let plan = plan(&["leaf ^middle", "middle ^top <#7", "top <first", "first"]).unwrap();
        assert_eq!(plan.prerequisites[0], [TaskRef::Existing(7), TaskRef::New(3)].into());
    }

    proptest! {
        #![proptest_config(crate::domain::seeded(500))]

        #[test]
        fn a_plan_is_ordered_or_has_the_cycle_that_is_named(
            afters in prop::collection::vec(prop::collection::vec(0..8usize, 0..2), 8),
        ) {
            let line = |(key, after): (usize, &Vec<usize>)| {
                after.iter().fold(key.to_string(), |line, it| format!("{line} <{it}"))
            };
            let lines: Vec<_> = afters.iter().enumerate().map(line).collect();
            match plan(&Vec::from_iter(lines.iter().map(String::as_str))).and_then(|plan| plan.order(&[])) {
                Ok(order) => {
                    prop_assert_eq!(order.len(), 8);
                    for (at, task) in order.iter().enumerate() {
                        prop_assert!(afters[*task].iter().all(|after| order[..at].contains(after)));
                    }
                }
                Err(failure) => {
                    let keys = failure.extras["cycle"].as_array().unwrap().iter();
                    let cycle: Vec<usize> = keys.map(|key| key.as_str().unwrap().parse().unwrap()).collect();
                    prop_assert!(cycle.len() > 1 && cycle.first() == cycle.last());
                    prop_assert!(cycle.windows(2).all(|pair| afters[pair[0]].contains(&pair[1])));
                }
            }
        }
    }
}
