//! Imports a hello-cc database. Each page is read on another thread and then submitted to the engine.

use std::path::{Path, PathBuf};

use hcc_proto::{Code, Result, pb};

use crate::{
    domain::{ids::ProjectId, locks::resource::Resource, numbers::Counters},
    engine::commands::importing::{Import, ImportPage, ImportProgress},
    services::{Daemon, gc::BETWEEN_SLICES, off_thread, registration, requests::RequestContext},
    store::{hello_cc::Source, read},
    sync::status,
};

type NextPage = fn(&Source, &mut i64) -> Result<Option<ImportPage>>;

fn unless_empty<T>(rows: Vec<T>, page: fn(Vec<T>) -> ImportPage) -> Option<ImportPage> {
    (!rows.is_empty()).then(|| page(rows))
}

const PAGED: [NextPage; 4] = [
    |source, after| Ok(unless_empty(source.tasks(after)?, ImportPage::Tasks)),
    |source, after| Ok(unless_empty(source.messages(after)?, ImportPage::Messages)),
    |source, after| Ok(unless_empty(source.handoffs(after)?, ImportPage::Handoffs)),
    |source, after| Ok(unless_empty(source.events(after)?, ImportPage::Events)),
];

/// Imports the database that `request` names into the caller's project, and calls `progress` between pages.
pub async fn import_from(
    daemon: &Daemon,
    mut context: RequestContext,
    request: pb::ImportRequest,
    progress: impl Fn(&pb::ImportReport),
) -> Result<pb::ImportReport> {
    let path = PathBuf::from(&request.path);
    if !path.is_absolute() {
        return Err(Code::BadArgs.because(format!("{} is not an absolute path", request.path)));
    }
    // The file is opened before the project is registered, so that a wrong file leaves no trace.
    let source = off_thread(move || Source::open(&path)).await?;
    if request.dry_run {
        context.check_not_too_wide()?;
    } else {
        registration::register_on_first_write(daemon, &mut context).await?;
    }
    let project = context.project();
    learn_of_the_partners_imports(daemon, project).await?;
    let (source, highest) = prepared(daemon, source, project).await?;
    let (peers, locks, mut source) = off_thread(move || Ok((source.peers()?, source.locks()?, source))).await?;

    let root = context.caller.place.root.display().to_string();
    let mut report = pb::ImportReport { dry_run: request.dry_run, root, ..Default::default() };
    let holders = locks.iter().map(|lock| (lock.owner.clone(), lock.expires_at)).collect();
    let mut import = ImportProgress::new(project, request.dry_run);
    import_page(daemon, &mut import, ImportPage::Start { highest, peers, holders }, &mut report).await?;
    for next_page in PAGED {
        let mut after = 0;
        loop {
            let page;
            (source, after, page) =
                off_thread(move || next_page(&source, &mut after).map(|page| (source, after, page))).await?;
            let Some(page) = page else { break };
            import_page(daemon, &mut import, page, &mut report).await?;
            progress(&report);
            tokio::time::sleep(BETWEEN_SLICES).await;
        }
    }
    let mut resolved = Vec::new();
    for lock in locks {
        let resource = old_resource(&context, request.path.as_ref(), &lock.spelled).await;
        resolved.push((lock, resource));
    }
    import_page(daemon, &mut import, ImportPage::Locks(resolved), &mut report).await?;
    Ok(pb::ImportReport { done: true, ..report })
}

/// Catches up with the partner, and fails for a shared project if it cannot. The import would otherwise overwrite rows
/// that the partner has imported and perhaps changed since.
async fn learn_of_the_partners_imports(daemon: &Daemon, project: ProjectId) -> Result<()> {
    let is_caught_up = matches!(status::exchange_rounds(&daemon.pair).await, Some(Ok(())));
    let status = daemon.engine.status();
    if !is_caught_up && status.pairing.role().is_some() && status.shared.contains_key(&project) {
        return Err(status::behind(
            &daemon.pair,
            "an import into a shared project needs the link, to see what the partner has imported",
        ));
    }
    Ok(())
}

/// Prepares the source for `project`, and returns it with its highest numbers. Row ids derive from the project that the
/// source was first imported into, even if that has been merged into this one.
async fn prepared(daemon: &Daemon, mut source: Source, project: ProjectId) -> Result<(Source, Counters)> {
    let former = daemon.readers.all(read::imports::former_namespaces(project)).await?;
    for namespace in former {
        let (highest, oldest);
        (highest, oldest, source) =
            off_thread(move || Ok((source.prepare_for(namespace)?, source.oldest_ids()?, source))).await?;
        if !daemon.readers.all(read::imports::known(&oldest)).await?.is_empty() {
            return Ok((source, highest));
        }
    }
    off_thread(move || source.prepare_for(project).map(|highest| (source, highest))).await
}

async fn import_page(
    daemon: &Daemon,
    import: &mut ImportProgress,
    page: ImportPage,
    report: &mut pb::ImportReport,
) -> Result<()> {
    let added;
    (*import, added) = daemon.engine.submit(Import(import.clone(), page)).await?;
    report.peers += added.peers;
    report.tasks += added.tasks;
    report.messages += added.messages;
    report.message_reads += added.message_reads;
    report.handoffs += added.handoffs;
    report.events += added.events;
    report.locks += added.locks;
    report.expired_locks += added.expired_locks;
    report.renumbered.extend(added.renumbered);
    report.overlapping_locks.extend(added.overlapping_locks);
    Ok(())
}

/// Resolves an imported lock's resource. Paths start at the parent of `.hello-cc` if that is in the project, and
/// otherwise at the project's root. What cannot be resolved in the project becomes a plain name.
async fn old_resource(context: &RequestContext, database: &Path, spelled: &str) -> Resource {
    let tree = &context.caller.place.tree;
    let old_root = database.parent().filter(|folder| folder.ends_with(".hello-cc")).and_then(Path::parent);
    let from = old_root.filter(|root| root.starts_with(tree)).unwrap_or(tree);
    context.resource_from(from.into(), spelled.into()).await.unwrap_or_else(|_| Resource::name(spelled))
}
